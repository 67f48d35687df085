"""The files of one part in the Eyecandies data set: NUMBER_image_5.png, and others with that number beside it."""

from pathlib import Path

import numpy as np
import yaml

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.files import exists, read_bytes
from edged.pictures.reading import read_depth, read_pixels

# Each part has six pictures, and this one is lit from all sides.
PICTURE_ENDING = "_image_5.png"
MAX_DEPTH_LEVEL = 65_535


def find_pictures(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[!.]*{PICTURE_ENDING}"))


def depth_of(picture: Path) -> Path | None:
    depth = _beside(picture, "_depth.png")
    return depth if exists(depth) else None


def defect_mask_of(picture: Path) -> Path | None:
    """Every test part has a mask, which is blank if the part is good."""
    mask = _beside(picture, "_mask.png")
    with naming(mask):
        return mask if read_pixels(mask).any() else None


def read_metres(picture: Path) -> Array:
    """Each depth picture is stretched over 16 bits, and its range is noted beside it."""
    depth, notes = read_depth(_beside(picture, "_depth.png")), _beside(picture, "_info_depth.yaml")
    if not notes.exists():
        return depth
    try:
        span = yaml.safe_load(read_bytes(notes, 10_000))["normalization"]
        nearest, furthest = float(span["min"]), float(span["max"])
    except yaml.YAMLError, KeyError, TypeError, ValueError:
        raise BadInput(f"{notes.name} lacks normalization.min and normalization.max") from None
    return np.asarray(depth * np.float32((furthest - nearest) / MAX_DEPTH_LEVEL) + np.float32(nearest))


def _beside(picture: Path, ending: str) -> Path:
    return picture.with_name(picture.name.removesuffix(PICTURE_ENDING) + ending)
