"""Picture and geometry files, read whole or refused."""

import math
import struct
from pathlib import Path

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.files import read_bytes
from edged.pictures.frame import TOO_LARGE, Frame, require_within_limit

MAX_FILE_BYTES = 1_000_000_000
JPEG_END = b"\xff\xd9"
TIFF_STARTS = (b"II", b"MM")
PNG_START, PNG_SIZE = b"\x89PNG", struct.Struct(">16xII")


def read_frame(picture: Path, geometry: Path | None = None) -> Frame:
    pixels = read_pixels(picture)
    with naming(f"geometry {geometry}"):
        return Frame(pixels, read_depth(geometry) if geometry else None)


def read_pixels(path: Path) -> Array:
    return decode_pixels(read_bytes(path, MAX_FILE_BYTES))


def decode_pixels(data: bytes) -> Array:
    """Grey or BGR, 8 or 16 bits, upright by its EXIF tag, without alpha or palette."""
    pixels = _decode_whole(data)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise BadInput(f"the picture has {pixels.dtype} pixels; 8 or 16 bits without sign are needed")
    return pixels


def read_depth(path: Path) -> Array:
    data = read_bytes(path, MAX_FILE_BYTES)
    if path.suffix.lower() != ".png" and path.parent.name.lower() != "depth":
        from edged.pictures import tiff

        return _with_holes_as_zero(tiff.z_of_scan(data))
    depth = _decode_whole(data)
    if depth.ndim == 2 and depth.dtype.kind == "f":
        return _with_holes_as_zero(depth)
    ranges = path.with_name(path.name.replace("_depth.png", "_info_depth.yaml"))
    return _in_metres(as_depth(depth), ranges) if ranges != path and ranges.exists() else as_depth(depth)


def as_depth(pixels: Array) -> Array:
    if pixels.ndim != 2 or pixels.dtype != np.uint16:
        raise BadInput("a depth picture must have one 16-bit channel")
    return pixels


def _decode_whole(data: bytes) -> Array:
    if not data:
        raise BadInput("the file is empty")
    if data.startswith(TIFF_STARTS):
        from edged.pictures import tiff

        pixels = tiff.decode_picture(data, _decode)
    else:
        pixels = _decode(data)
    if pixels is None or (data.startswith(b"\xff\xd8") and _jpeg_is_short(data, pixels)):
        raise BadInput("not a whole PNG, JPEG, TIFF, BMP, WebP or PNM picture")
    return pixels


def _decode(data: bytes) -> Array | None:
    # Past a million pixels a side libpng gives up before OpenCV can name the limit.
    if data.startswith(PNG_START) and len(data) > PNG_SIZE.size:
        require_within_limit(math.prod(PNG_SIZE.unpack_from(data)))
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise BadInput(TOO_LARGE) from None
        if error.code == cv2.Error.StsNoMem:
            raise BadInput("the picture does not fit in this PC's free memory") from None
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


def _with_holes_as_zero(z: Array) -> Array:
    return np.asarray(np.nan_to_num(z.astype(np.float32), nan=0, posinf=0, neginf=0))


def _in_metres(depth: Array, ranges: Path) -> Array:
    """Eyecandies stretches each depth picture over 16 bits, and notes its range beside it."""
    import yaml

    try:
        span = yaml.safe_load(read_bytes(ranges, 10_000))["normalization"]
        low, high = float(span["min"]), float(span["max"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise BadInput(f"{ranges.name} lacks normalization.min and normalization.max") from None
    return np.asarray(depth * np.float32((high - low) / 65535) + np.float32(low))
