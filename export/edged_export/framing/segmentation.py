"""Learns the background that one part lies on, if the good pictures show such a part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.background import THUMBNAIL_SIDE, Background, Blob, largest_blob
from edged.model.locating.pyramid import Pyramid
from edged.model.pixels import above, largest_channel, rim, size_with_area

# The contrast that marks the part is tried at these shares of Otsu's level.
# The 0 is for a faint part with a bright label.
CONTRAST_SHARES, MIN_CONTRAST, MAX_CONTRAST = (0.3, 0.0, 0.6, 1.0), 10, 100
MIN_SHARE, MAX_SHARE, MAX_SHARE_RATIO = 0.003, 0.9, 1.7
# Of the part's own area: how much else may stand out in a good picture.
MAX_CLUTTER = 0.1
# Of the frame's edge: how much the part may touch.
MAX_TOUCHING = 0.1
NEIGHBOURS, WITH_SHADOW = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)
# At an edge a pixel differs from the mean round it by more than this.
# Specks cover no more than this many pixels of a thumbnail.
EDGE_STEP, MAX_SPECK_PIXELS = 2, 130
GRAIN_FACTOR = 2.5


@dataclass(frozen=True)
class Segmentation:
    background: Background
    contrast: int
    frames: list[Pyramid]
    """Those in which the part was found."""
    blobs: list[Blob]
    masks: list[Array]

    @property
    def touches_edge(self) -> bool:
        return bool(np.mean([rim(mask).any() for mask in self.masks]) > 0.1)

    @property
    def has_fixture(self) -> bool:
        return has_edges(self.background.picture)


def has_edges(thumbnail: Array, counted: Array | None = None) -> bool:
    """Does it show more than shading and a few specks? Among `counted` pixels, an even grain is no edge either."""
    steps = largest_channel(cv2.absdiff(thumbnail, cv2.blur(thumbnail, (5, 5))))
    if counted is None:
        return bool(np.count_nonzero(steps > EDGE_STEP) > MAX_SPECK_PIXELS)
    level = max(EDGE_STEP, GRAIN_FACTOR * float(np.quantile(steps[counted], 0.9)))
    return bool(np.count_nonzero(steps[counted] > level) > MAX_SPECK_PIXELS)


def segmentations(frames: Sequence[Pyramid]) -> Iterator[Segmentation]:
    """Each way in which the pictures may show one part, the likeliest first."""
    size = size_with_area(frames[0].area.shape, THUMBNAIL_SIDE)
    median = np.median([frame.whole(size) for frame in frames], axis=0).astype(np.uint8)
    for share in CONTRAST_SHARES:
        # A part that hardly moves shows in the median picture. One that lands anywhere does not.
        for picture in (_without_part(median, share), median):
            if picture is not None and (found := _segment_on(Background(picture), frames, share)):
                yield found


def _without_part(median: Array, contrast_share: float) -> Array | None:
    rim_colour = np.median(rim(median), axis=0).astype(np.uint8)
    difference = largest_channel(cv2.absdiff(median, np.broadcast_to(rim_colour, median.shape).copy()))
    mask = cv2.morphologyEx(
        (difference > _contrast(difference, contrast_share)).view(np.uint8), cv2.MORPH_CLOSE, NEIGHBOURS
    )
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    inner = [one for one in outlines if np.mean(rim(_filled(one, mask)) > 0) < MAX_TOUCHING]
    if not inner:
        return None
    hole = _filled(cv2.convexHull(max(inner, key=cv2.contourArea)), mask)
    hole = cv2.dilate(hole, WITH_SHADOW)
    if hole.all():
        return None
    return _smoothly_filled(median, hole)


def _smoothly_filled(picture: Array, hole: Array) -> Array:
    filled = cv2.GaussianBlur(cv2.inpaint(picture, hole, 5, cv2.INPAINT_NS), (0, 0), 4)
    return cv2.copyTo(filled, hole, picture.copy())


def _segment_on(background: Background, frames: Sequence[Pyramid], contrast_share: float) -> Segmentation | None:
    """None unless nearly every picture shows one part of about one size, and little else."""
    differences = [background.difference(frame) for frame in frames]
    contrast = _contrast(np.vstack(differences), contrast_share)
    kept, blobs, masks, clutter = [], [], [], []
    for frame, difference in zip(frames, differences, strict=True):
        if found := largest_blob(difference, contrast):
            mask = _filled(found[1], difference)
            others = (difference > contrast) & (_filled(cv2.convexHull(found[1]), difference) == 0)
            kept.append(frame)
            blobs.append(found[0])
            masks.append(_without_shadow(mask, frame.whole(background.size), contrast))
            clutter.append(others.sum() / np.count_nonzero(mask))
    if len(kept) < 0.9 * len(frames) or np.mean([rim(mask) > 0 for mask in masks]) > 2 * MAX_TOUCHING:
        return None
    small, large = np.quantile([blob.share for blob in blobs], [0.1, 0.9])
    if not MIN_SHARE < small <= large < min(MAX_SHARE, MAX_SHARE_RATIO * small):
        return None
    return Segmentation(background, contrast, kept, blobs, masks) if np.quantile(clutter, 0.85) < MAX_CLUTTER else None


def _without_shadow(mask: Array, thumbnail: Array, contrast: float) -> Array:
    """A part ends in a sharp edge, and its shadow does not."""
    steps = largest_channel(cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)))
    sharp = cv2.findNonZero(cv2.min(mask, above(steps, contrast)))
    return mask if sharp is None else cv2.min(mask, cv2.dilate(_filled(cv2.convexHull(sharp), mask), NEIGHBOURS))


def _contrast(differences: Array, share: float) -> int:
    return min(max(MIN_CONTRAST, round(share * cv2.threshold(differences, 0, 255, cv2.THRESH_OTSU)[0])), MAX_CONTRAST)


def _filled(outline: Array, like: Array) -> Array:
    return cv2.drawContours(np.zeros(like.shape[:2], np.uint8), [outline], -1, (255,), cv2.FILLED)
