"""TIFF: scans, and the layouts of picture that OpenCV misreads without an error. Slow to import."""

import io
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from edged.arrays import Array
from edged.errors import BadInput
from edged.pictures.frame import require_within_limit
from edged.pictures.orientation import upright

EVERYDAY_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.PACKBITS)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def decode_picture(data: bytes, opencv: Callable[[bytes], Array | None]) -> Array | None:
    """The first page, as grey or BGR."""
    copy = io.BytesIO(data)
    with _opened(copy, "TIFF picture") as file:
        page = file.pages.first
        require_within_limit(max(int(page.imagewidth) * int(page.imagelength), page.size // 4))
        _require_whole(page, len(data))
        if _misleads_opencv(page):
            return _pixels(page)
        if EXTRASAMPLE.UNASSALPHA in page.extrasamples:  # or the colours come multiplied by it
            page.tags["ExtraSamples"].overwrite([EXTRASAMPLE.ASSOCALPHA] * len(page.extrasamples))
        if (pixels := opencv(copy.getvalue())) is None and page.compression not in EVERYDAY_COMPRESSIONS:
            name = getattr(page.compression, "name", page.compression)
            raise BadInput(f"this TIFF picture's compression ({name}) is not read: save it with none, or with deflate")
        return pixels


def _misleads_opencv(page: tifffile.TiffPage) -> bool:
    """The rest is left to OpenCV, which is faster and reads more kinds of compression."""
    planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    grey_with_extras = page.photometric != PHOTOMETRIC.RGB and bool(page.extrasamples)
    if page.bitspersample > 8:
        return planar or inverted or grey_with_extras
    if page.is_tiled:
        return grey_with_extras or _orientation(page) != 1 or page.compression == COMPRESSION.NONE
    return grey_with_extras and planar


def _orientation(page: tifffile.TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _pixels(page: tifffile.TiffPage) -> Array | None:
    planes, _, rows, columns, samples = page.shaped
    channels = page.asarray().reshape(planes, rows, columns, samples).transpose(1, 2, 0, 3).reshape(rows, columns, -1)
    channels = upright(channels, _orientation(page))
    match page.photometric:
        case PHOTOMETRIC.RGB:
            return np.ascontiguousarray(channels[..., [2, 1, 0]])
        case PHOTOMETRIC.MINISBLACK:
            return np.ascontiguousarray(channels[..., 0])
        case PHOTOMETRIC.MINISWHITE:
            return np.ascontiguousarray(2**page.bitspersample - 1 - channels[..., 0])
    return None


def z_of_scan(data: bytes) -> Array:
    with _opened(io.BytesIO(data), "XYZ TIFF") as file:
        shape = file.series[0].shape
        if len(shape) != 3 or 3 not in (shape[0], shape[2]):
            raise BadInput(f"an XYZ scan must have three channels; this has the shape {shape}")
        require_within_limit(math.prod(shape) // 3)
        _require_whole(file.pages.first, len(data))
        scan = file.series[0].asarray()
        return np.asarray(scan[..., 2] if shape[2] == 3 else scan[2])


def write_scan(file: Path, z: Array) -> None:
    tifffile.imwrite(file, np.dstack([np.zeros_like(z)] * 2 + [z]), photometric="rgb", compression="zlib")


def _require_whole(page: tifffile.TiffPage, size: int) -> None:
    """Either decoder may fill a missing strip with zeros."""
    ends = [start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > size:
        raise ValueError("some of its pixels are missing")


@contextmanager
def _opened(data: io.BytesIO, what: str) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(data) as file:
            yield file
    except BadInput:
        raise
    except Exception as error:  # tifffile raises whatever a damaged file leads it to
        if "imagecodecs" in str(error):
            raise BadInput(f"this {what}'s compression is not read: save it with none, or with deflate") from None
        raise BadInput(f"not a whole {what} ({str(error)[:100]})") from None
