"""Picture and geometry files, read whole or refused."""

import io
import logging
import math
from pathlib import Path

import cv2
import numpy as np

from edged import MAX_PIXELS
from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.files import read_bytes
from edged.pictures.frame import Frame

MAX_FILE_BYTES = 1_000_000_000
JPEG_END = b"\xff\xd9"

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def read_frame(picture: Path, geometry: Path | None = None) -> Frame:
    pixels = read_pixels(picture)
    with naming(f"geometry {geometry}"):
        return Frame(pixels, read_depth(geometry) if geometry else None)


def read_pixels(path: Path) -> Array:
    return decode_pixels(read_bytes(path, MAX_FILE_BYTES))


def decode_pixels(data: bytes) -> Array:
    """Grey or BGR, 8 or 16 bits, upright by its EXIF tag, without alpha or palette."""
    if not data:
        raise BadInput("the file is empty")
    pixels = _decode(data)
    if pixels is None or (data.startswith(b"\xff\xd8") and _jpeg_is_short(data, pixels)):
        raise BadInput("not a whole PNG, JPEG, TIFF, BMP, WebP or PNM picture")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise BadInput(f"the picture has {pixels.dtype} pixels; 8 or 16 bits without sign are needed")
    return pixels


def read_depth(path: Path) -> Array:
    if path.suffix.lower() != ".png" and path.parent.name.lower() != "depth":
        return _z_of_scan(read_bytes(path, MAX_FILE_BYTES))
    depth = as_depth(read_pixels(path))
    ranges = path.with_name(path.name.replace("_depth.png", "_info_depth.yaml"))
    return _in_metres(depth, ranges) if ranges != path and ranges.exists() else depth


def as_depth(pixels: Array) -> Array:
    if pixels.ndim != 2 or pixels.dtype != np.uint16:
        raise BadInput("a depth picture must have one 16-bit channel")
    return pixels


def _decode(data: bytes) -> Array | None:
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise BadInput(f"the picture is over the limit of {MAX_PIXELS:,} pixels") from None
        return None


def _jpeg_is_short(data: bytes, pixels: Array) -> bool:
    """OpenCV refuses a JPEG that just stops, but not one that was padded with zeros or closed early."""
    if data.endswith(bytes(64)):
        return not data.rstrip(b"\0").endswith(JPEG_END)
    corners = (pixels[::down, ::across][:4, :4] for down in (1, -1) for across in (1, -1))
    if not any((corner == 128).all() for corner in corners) or not data.endswith(JPEG_END):
        return False
    # What is missing decodes as mid-grey. If the grey is real, more data makes no difference.
    longer = _decode(data.removesuffix(JPEG_END) + bytes(range(255)) + JPEG_END)
    return longer is None or not np.array_equal(longer, pixels)


def _z_of_scan(data: bytes) -> Array:
    import tifffile  # slow to import, and few lines have scans

    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            shape = file.series[0].shape
            if len(shape) != 3 or 3 not in (shape[0], shape[2]):
                raise BadInput(f"an XYZ scan must have three channels; this has the shape {shape}")
            if math.prod(shape) > 3 * MAX_PIXELS:
                raise BadInput(f"the scan is over the limit of {MAX_PIXELS:,} points")
            scan = file.series[0].asarray()
            z = (scan[..., 2] if shape[2] == 3 else scan[2]).astype(np.float32)
    except BadInput:
        raise
    except Exception as error:  # tifffile raises whatever a damaged file leads it to
        raise BadInput(f"not a whole XYZ TIFF ({error})") from None
    return np.asarray(np.nan_to_num(z, nan=0, posinf=0, neginf=0))


def _in_metres(depth: Array, ranges: Path) -> Array:
    """Eyecandies stretches each depth picture over 16 bits, and notes its range beside it."""
    import yaml

    try:
        span = yaml.safe_load(read_bytes(ranges, 10_000))["normalization"]
        low, high = float(span["min"]), float(span["max"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise BadInput(f"{ranges.name} lacks normalization.min and normalization.max") from None
    return np.asarray(depth * np.float32((high - low) / 65535) + np.float32(low))
