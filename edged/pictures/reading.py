"""Picture and geometry files, read whole or refused."""

import math
import struct
from pathlib import Path

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.files import read_bytes
from edged.pictures import jpeg
from edged.pictures.frame import TOO_LARGE, Frame, require_within_limit
from edged.pictures.orientation import exif_orientation, upright

MAX_FILE_BYTES = 1_000_000_000
RIFF_CHUNK = struct.Struct("<4sI")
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
    return decode_depth(read_bytes(path, MAX_FILE_BYTES), path)


def decode_depth(data: bytes, path: Path) -> Array:
    """The file's name and folder say which form of geometry it holds."""
    if path.suffix.lower() != ".png" and path.parent.name.lower() != "depth":
        from edged.pictures import tiff

        return _with_holes_as_zero(tiff.z_of_scan(data))
    depth = _decode_whole(data)
    if depth.ndim == 2 and depth.dtype.kind == "f":
        return _with_holes_as_zero(depth)
    return as_depth(depth)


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
    elif data.startswith(jpeg.START):
        pixels = jpeg.decode_picture(data, _decode)
    elif data.startswith(b"RIFF"):
        pixels = _decode_webp(data)
    else:
        pixels = _decode(data)
    if pixels is None:
        raise BadInput("not a whole PNG, JPEG, TIFF, BMP, WebP or PNM picture")
    return pixels


def _decode(data: bytes, flags: int = 0) -> Array | None:
    # Past a million pixels a side libpng gives up before OpenCV can name the limit.
    if data.startswith(PNG_START) and len(data) > PNG_SIZE.size:
        require_within_limit(math.prod(PNG_SIZE.unpack_from(data)))
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | flags)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise BadInput(TOO_LARGE) from None
        if error.code == cv2.Error.StsNoMem:
            raise BadInput("the picture does not fit in this PC's free memory") from None
        return None


def _decode_webp(data: bytes) -> Array | None:
    """OpenCV overlooks an EXIF chunk that starts with `Exif`, as many do."""
    pixels, position = _decode(data, cv2.IMREAD_IGNORE_ORIENTATION), len(b"RIFF....WEBP")
    while pixels is not None and position + RIFF_CHUNK.size <= len(data):
        name, length = RIFF_CHUNK.unpack_from(data, position)
        position += RIFF_CHUNK.size
        if name == b"EXIF":
            return upright(pixels, exif_orientation(data[position : position + length]))
        position += length + length % 2
    return pixels


def _with_holes_as_zero(z: Array) -> Array:
    return np.asarray(np.nan_to_num(z.astype(np.float32), nan=0, posinf=0, neginf=0))
