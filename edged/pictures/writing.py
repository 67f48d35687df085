"""Frames saved without loss, in the layout that `edged train` and `edged score` read."""

import base64
from pathlib import Path

import cv2
import numpy as np

from edged.arrays import Array
from edged.files import replacing
from edged.pictures.frame import Frame


def encode(pixels: Array, suffix: str) -> bytes:
    return cv2.imencode(suffix, pixels)[1].tobytes()


def data_url(kind: str, data: bytes) -> str:
    """An encoded picture as text, to put inside a web page. `kind` is `png` or `jpeg`."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def write_picture(path: Path, pixels: Array) -> Path:
    with replacing(path) as partial:
        partial.write_bytes(encode(pixels, path.suffix))
    return path


def write_frame(folder: Path, name: str, frame: Frame, *, uncompressed: bool = False) -> list[Path]:
    """Returns the files written, the picture first. `uncompressed` is faster, and is for 8-bit pictures only."""
    picture = name + (".bmp" if uncompressed and frame.pixels.dtype == np.uint8 else ".png")
    if frame.depth is None:
        return [write_picture(folder / picture, frame.pixels)]
    # Geometry first, so that whoever watches the pictures finds the pair complete.
    if frame.depth.dtype == np.uint16:
        geometry = write_picture(folder / "depth" / f"{name}.png", frame.depth)
    else:
        from edged.pictures import tiff

        geometry = folder / "xyz" / f"{name}.tiff"
        with replacing(geometry) as partial:
            tiff.write_scan(partial, frame.depth)
    return [write_picture(folder / "rgb" / picture, frame.pixels), geometry]
