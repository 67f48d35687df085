"""Turns a picture upright, as its EXIF or TIFF tag says."""

import contextlib
import struct

import numpy as np

from edged.arrays import Array

EXIF_START = b"Exif\0\0"
ORIENTATION_TAG = 274
# For the orientations 1 to 4, and for 5 to 8 once transposed.
FLIPPED_AXES = ((), (1,), (0, 1), (0,))


def upright(pixels: Array, orientation: int) -> Array:
    if not 2 <= orientation <= 8:
        return pixels
    transposed, flip = divmod(orientation - 1, 4)
    return np.ascontiguousarray(np.flip(pixels.swapaxes(0, 1) if transposed else pixels, FLIPPED_AXES[flip]))


def exif_orientation(exif: bytes) -> int:
    """1 where it has none, or is damaged."""
    tiff = exif.removeprefix(EXIF_START)
    order = "<" if tiff.startswith(b"II") else ">"
    with contextlib.suppress(struct.error):
        (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
        for index in range(struct.unpack_from(f"{order}H", tiff, directory)[0]):
            tag, _type, _count, value = struct.unpack_from(f"{order}HHIH", tiff, directory + 2 + 12 * index)
            if tag == ORIENTATION_TAG:
                return int(value)
    return 1
