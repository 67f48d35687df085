"""The mask of `--ignore`: what of it lies on the part and follows it, and what stays put in the frame."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.locating.pyramid import Pyramid
from edged.model.pixels import Size, above, grey, size_of, size_with_area
from edged.model.view import View
from edged.pictures.reading import read_pixels
from edged_export.framing.alignment import Learnt

# A mask may have this share of pixels that are neither black nor white, at its edges.
MAX_GREY_SHARE = 0.05
MAX_MASK_SIDE = 1024


def read_mask(path: Path, view: View) -> Array:
    """uint8, over the searched area."""
    with naming(f"--ignore {path}"):
        mask = np.atleast_3d(read_pixels(path)).max(axis=2)
    width, height = view.spec.frame_size
    if abs(mask.shape[1] / mask.shape[0] * height / width - 1) > 0.03:
        raise BadInput(f"--ignore {path} is {mask.shape[1]}x{mask.shape[0]}; the pictures are {width}x{height}")
    white = mask > mask.max() / 2
    in_between = np.mean((mask > 0.2 * mask.max()) & (mask < 0.8 * mask.max()))
    if not white.any() or view.crop(white).mean() > 0.97 or in_between > MAX_GREY_SHARE:
        raise BadInput(f"--ignore {path} must be white where the model should not look, and black everywhere else")
    inside = view.crop(white).astype(np.uint8) * 255
    return touched(inside, min(size_of(inside), size_with_area(size_of(inside), MAX_MASK_SIDE)))


def touched(mask: Array, size: Size) -> Array:
    """Every pixel of a picture of this size that anything white in the mask can reach."""
    if size == size_of(mask):
        return mask
    covered = (cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0).astype(np.uint8) * 255
    reach = 2 * int(np.ceil(max(1, size[0] / mask.shape[1]))) + 1
    return cv2.dilate(covered, np.ones((reach, reach), np.uint8))


def in_window(mask: Array, placement: Placement, area: Window, size: Size) -> Array:
    """The mask as the model sees it, with room for a pose that is a little off."""
    fine = max(size, (round(placement.window.shape[0]), round(placement.window.shape[1])))
    cut = placement.cut(mask, area, min(fine, size_with_area(fine, 2 * MAX_MASK_SIDE)), outside=0)
    return cv2.dilate(touched(above(cut, 0), size), np.ones((3, 3), np.uint8))


def on_the_part(mask: Array, learnt: Learnt, pose: Pose, area: Window) -> Array:
    """The pieces of the mask that lie mostly on a part at this pose."""
    placement = Placement(pose, Window(*learnt.spec.template_window))
    part = placement.paste(learnt.pictures["outline"], area, size_of(mask)) > 0
    pieces = cv2.connectedComponents(mask)[1].astype(np.intp)
    covered = np.bincount(pieces.ravel(), part.ravel()) / np.maximum(np.bincount(pieces.ravel()), 1)
    return np.asarray(mask * (covered > 0.5).take(pieces))


def variation_under(
    mask: Array, drawn_at: Pose, learnt: Learnt, frames: Sequence[Pyramid], poses: Sequence[Pose]
) -> float:
    """How much good parts differ where the mask would follow them, had it been drawn on a part at this pose."""
    window = Window(*learnt.spec.template_window)
    size = size_with_area(window.shape, 128)
    cuts = [grey(frame.cut(Placement(pose, window), size)) for frame, pose in zip(frames, poses, strict=True)]
    under = Placement(drawn_at, window).cut(mask, frames[0].area, size, outside=0) > 0
    return float(np.var(cuts, axis=0)[under].sum())
