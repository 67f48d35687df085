"""TIFF: scans, and the layouts of picture that OpenCV misreads without an error. Slow to import."""

import io
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from edged.arrays import Array
from edged.errors import BadInput
from edged.pictures.frame import require_within_limit

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def decode_picture(data: bytes, opencv: Callable[[bytes], Array | None]) -> Array | None:
    """The first page, as grey or BGR."""
    copy = io.BytesIO(data)
    with _opened(copy, "TIFF picture") as file:
        page = file.pages.first
        require_within_limit(max(page.imagewidth * page.imagelength, page.size // 4))
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > len(data):
            return None
        planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
        inverted = page.photometric == PHOTOMETRIC.MINISWHITE
        if page.bitspersample > 8 and (planar or inverted or page.samplesperpixel == 2):
            channels = np.atleast_3d(np.moveaxis(page.asarray(), 0, -1) if planar else page.asarray())
            pixels = channels[..., 2::-1] if page.photometric == PHOTOMETRIC.RGB else channels[..., 0]
            return np.ascontiguousarray(2**page.bitspersample - 1 - pixels if inverted else pixels)
        if EXTRASAMPLE.UNASSALPHA in page.extrasamples:  # or the colours come multiplied by it
            page.tags["ExtraSamples"].overwrite([EXTRASAMPLE.ASSOCALPHA] * len(page.extrasamples))
    return opencv(copy.getvalue())


def z_of_scan(data: bytes) -> Array:
    with _opened(io.BytesIO(data), "XYZ TIFF") as file:
        shape = file.series[0].shape
        if len(shape) != 3 or 3 not in (shape[0], shape[2]):
            raise BadInput(f"an XYZ scan must have three channels; this has the shape {shape}")
        require_within_limit(math.prod(shape) // 3)
        scan = file.series[0].asarray()
        return np.asarray(scan[..., 2] if shape[2] == 3 else scan[2])


def write_scan(file: Path, z: Array) -> None:
    tifffile.imwrite(file, np.dstack([np.zeros_like(z)] * 2 + [z]), photometric="rgb", compression="zlib")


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
