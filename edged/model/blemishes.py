"""Finds a blemish's outline in the camera's own pixels, to measure it, or to paint out one that is allowed."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.heat import Region
from edged.model.locating.placement import Placement, Window
from edged.model.pixels import Size, resize, size_of
from edged.model.view import View
from edged.pictures.frame import Frame

# The surroundings reach this share of a region's size beyond it, and this many model pixels at least.
SURROUNDINGS, MIN_SURROUNDINGS = 0.5, 24
MAX_WIDENINGS, MAX_SIDE = 3, 1400
# The outline lies at this share of the blemish's contrast, which has to be this many times that of its surroundings.
OUTLINE_LEVEL, MIN_CLARITY = 0.42, 5
# A separate piece in the region counts if it reaches this share of that contrast.
SEED_LEVEL = 0.7
# The typical part's edges may be off by this many of its pixels.
TYPICAL_SLACK = np.ones((3, 3), np.uint8)
# In pixels of a training picture: how far apart the pieces of one scratch may lie, and the blur against noise.
MIN_GAP, BLUR = 4, 0.7
PAINT_MARGIN = np.ones((7, 7), np.uint8)

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Blemish:
    length: float
    """In the frame's pixels: the furthest that two of its points lie apart."""
    box: Box
    outline: Array | None
    """A uint8 mask over `box`. None if it is very large, or does not show in colour and has its region's length."""

    @classmethod
    def of_region(cls, region: Region) -> Self:
        box = region["x"], region["y"], region["x"] + region["width"], region["y"] + region["height"]
        return cls(max(region["width"], region["height"]), box, None)


class BlemishFinder:
    """For one frame."""

    def __init__(self, view: View, frame: Frame, placement: Placement | None, gap: float) -> None:
        """Pieces that are up to `gap` pixels apart are one blemish."""
        self._view, self._frame, self._placement = view, frame, placement
        self._area = left, top, right, bottom = view.box(*frame.size)
        self._scale = np.divide((right - left, bottom - top), view.area.shape)
        """The frame's pixels to one of a training picture."""
        self._enlarged = max(1.0, float(self._scale.mean()))
        self._gap = max(gap, MIN_GAP * self._enlarged)
        window = placement.window if placement else view.area
        self._model_pixel = math.sqrt(math.prod(window.shape * self._scale) / math.prod(view.size))

    def find(self, region: Region) -> Blemish:
        rough = Blemish.of_region(region)
        core, margin = rough.box, max(SURROUNDINGS * rough.length, MIN_SURROUNDINGS * self._model_pixel)
        for _ in range(MAX_WIDENINGS):
            box = _grown(core, round(margin), self._area)
            # A very large defect needs no fine pixels, and is never painted out.
            step = math.ceil(math.sqrt((box[2] - box[0]) * (box[3] - box[1])) / MAX_SIDE)
            near_core = _within(_grown(core, round(8 * self._model_pixel), box), box, step)
            join = _odd_square(round(self._gap / step))
            outline = _outline(self._difference(box, step), near_core, join)
            if outline is None:
                break
            if not _runs_out(cv2.dilate(outline, join), box, self._area):
                return Blemish(step * _longest_piece(outline, join), box, outline if step == 1 else None)
            margin *= 2
        return rough

    def _difference(self, box: Box, step: int) -> Array:
        """float32 [rows, columns, channels]: from what a good part would show there, which is 0 for most pixels."""
        left, top, right, bottom = box
        pixels = self._view.as_model_pixels(self._frame.pixels[top:bottom, left:right])
        pixels = resize(pixels, (math.ceil((right - left) / step), math.ceil((bottom - top) / step)))
        actual = np.atleast_3d(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), BLUR * self._enlarged / step))
        if self._placement and "typical" in self._view.pictures:
            typical = self._view.pictures["typical"]
            usual, darkest, brightest = (
                self._laid_over(picture, box, size_of(actual))
                for picture in (typical, cv2.erode(typical, TYPICAL_SLACK), cv2.dilate(typical, TYPICAL_SLACK))
            )
            actual -= _median(actual - usual)
            return np.asarray(actual - np.clip(actual, darkest, brightest))
        return actual - _median(actual)

    def _laid_over(self, picture: Array, box: Box, size: Size) -> Array:
        assert self._placement
        covered = Window(*_relative_to(self._area, box) / np.tile(self._scale, 2))
        return np.atleast_3d(self._placement.paste(picture, covered, size, outside=None)).astype(np.float32)


def painted_out(frame: Frame, blemishes: list[Blemish]) -> Frame:
    """Each is filled from its surroundings. Geometry stays as it is."""
    pixels = frame.pixels.copy()
    for blemish in blemishes:
        assert blemish.outline is not None
        left, top, right, bottom = blemish.box
        hole, around = cv2.dilate(blemish.outline, PAINT_MARGIN), pixels[top:bottom, left:right]
        filled = _filled(np.atleast_3d(around), hole).reshape(around.shape)
        around[hole > 0] = filled[hole > 0].clip(0, np.iinfo(pixels.dtype).max).round()
    return Frame(pixels, frame.depth)


def _filled(pixels: Array, hole: Array) -> Array:
    """A smooth fill, with the grain of a place nearby: a bare patch on a grainy surface would be a defect itself."""
    smooth = np.dstack(
        [cv2.inpaint(plane.astype(np.float32), hole, 3, cv2.INPAINT_NS) for plane in pixels.transpose(2, 0, 1)]
    )
    grain = smooth - np.atleast_3d(cv2.GaussianBlur(smooth, (0, 0), 2))
    _, _, width, height = cv2.boundingRect(hole)
    shifts = ((0, width), (0, -width), (height, 0), (-height, 0))
    nearby = [np.roll(grain, shift, (0, 1)) for shift in shifts]
    # The quietest brings no edge with it.
    return np.asarray(smooth + min(nearby, key=lambda one: float(np.abs(one[hole > 0]).max())))


def _outline(difference: Array, core: tuple[slice, slice], join: Array) -> Array | None:
    """Of whatever in `core` has the colour of the pixel that differs most there."""
    lengths = np.linalg.norm(difference[core], axis=2)
    colour = difference[core][np.unravel_index(lengths.argmax(), lengths.shape)]
    contrast = difference @ (colour / (np.linalg.norm(colour) + 1e-6))
    # The peak itself is raised by noise, and by whatever lies under the blemish.
    strong = contrast[core][contrast[core] >= lengths.max() / 2]
    level = OUTLINE_LEVEL * float(np.median(strong) + lengths.max()) / 2
    marked = (contrast > level).view(np.uint8)
    _, pieces = cv2.connectedComponents(cv2.dilate(marked, join))
    own = np.isin(pieces, pieces[core][contrast[core] >= SEED_LEVEL * lengths.max()]) & (marked > 0)
    if own.all() or not own.any() or 2 * level < MIN_CLARITY * np.median(np.abs(contrast[~own])):
        return None
    return np.asarray(own.view(np.uint8) * np.uint8(255))


def _longest_piece(outline: Array, join: Array) -> float:
    count, pieces = cv2.connectedComponents(cv2.dilate(outline, join))
    hulls = (cv2.convexHull(cv2.findNonZero(outline * (pieces == piece))).reshape(-1, 2) for piece in range(1, count))
    return max(float(np.linalg.norm(hull[:, None] - hull, axis=2).max()) + 1 for hull in hulls)


def _runs_out(outline: Array, box: Box, area: Box) -> bool:
    """Does it reach a side of the box beyond which there is more to see?"""
    sides = outline[:, 0], outline[0], outline[:, -1], outline[-1]
    return any(side.any() and own != limit for side, own, limit in zip(sides, box, area, strict=True))


def _grown(box: Box, margin: int, limits: Box) -> Box:
    left, top, right, bottom = box
    return (
        max(left - margin, limits[0]),
        max(top - margin, limits[1]),
        min(right + margin, limits[2]),
        min(bottom + margin, limits[3]),
    )


def _odd_square(side: int) -> Array:
    """An even side has no centre, and would move the outline."""
    odd_side = max(3, side if side % 2 else side + 1)
    return np.ones((odd_side, odd_side), np.uint8)


def _relative_to(outer: Box, box: Box) -> Array:
    left, top, _, _ = outer
    return np.subtract(box, (left, top, left, top))


def _within(inner: Box, box: Box, step: int) -> tuple[slice, slice]:
    left, top, right, bottom = _relative_to(box, inner) // step
    return slice(top, bottom + 1), slice(left, right + 1)


def _median(values: Array) -> Array:
    step = max(1, min(size_of(values)) // 48)
    return np.asarray(np.median(values[::step, ::step], axis=(0, 1)))
