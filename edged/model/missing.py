"""Tells a defect that is an absence from one that is a blemish. It names a failure, and never decides one."""

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.template import edges
from edged.model.pixels import largest_channel, resize, size_with_area
from edged.model.view import View

SIDE = 128
MARGIN = np.ones((7, 7), np.uint8)
# On the scale of `edges`: what counts as an edge of the typical part, and the share of it at which it is gone.
CLEAR_EDGE, FADED = 56, 0.65
# Something is missing if this many pixels of such edges are gone, and they are this share of those in the region.
MIN_LOST, MIN_LOST_SHARE = 20, 0.25
# Or if this share of the region shows background in place of the part.
MIN_BARE = 0.15


def is_missing(view: View, pixels: Array, heat: Array, threshold: float) -> bool:
    """`pixels` is what the graph saw, `heat` its map, and `threshold` the level that good parts stay under."""
    if view.spec.locator is None or view.typical is None:
        return False  # nothing has a place of its own on a texture
    size = size_with_area(view.size, SIDE)
    actual, typical = resize(pixels, size), resize(view.typical, size)
    region = _round_the_peak(cv2.resize(heat, size), threshold)
    expected, nearby = edges(typical)[region], cv2.dilate(edges(actual), np.ones((3, 3), np.uint8))[region]
    clear = expected > CLEAR_EDGE
    lost = np.count_nonzero(clear & (nearby < FADED * expected))
    if lost >= max(MIN_LOST, MIN_LOST_SHARE * np.count_nonzero(clear)):
        return True
    if (part := view.spec.locator.part) is None:
        return False
    background = np.array(cv2.mean(view.pictures["background"]))
    now, usually = (largest_channel(cv2.absdiff(picture, background))[region] for picture in (actual, typical))
    return bool(np.mean((now < part.contrast) & (usually > 1.5 * part.contrast)) > MIN_BARE)


def _round_the_peak(heat: Array, threshold: float) -> Array:
    peak = float(heat.max())
    _, pieces = cv2.connectedComponents((heat >= min(peak, (3 * peak + threshold) / 4)).view(np.uint8))
    hottest = (pieces == pieces.flat[heat.argmax()]).astype(np.uint8)
    return np.asarray(cv2.dilate(hottest, MARGIN) > 0)
