"""What the frame shows where the part is not, and so what in a frame is not background."""

from typing import NamedTuple

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.pyramid import Pyramid
from edged.model.pixels import above, largest_channel, size_of

THUMBNAIL_SIDE = 96
# The background's edges may lie this many thumbnail pixels from where training saw them.
SLACK = 12
# The background's brightness is followed up to this factor, either way.
MAX_GAIN = 1.6
USUAL_GAIN = 1.3
CLEAR = 4
JOIN = np.ones((3, 3), np.uint8)


class Blob(NamedTuple):
    """Its centre, as shares of the area's width and height, and the share of the area that it covers."""

    x: float
    y: float
    share: float


class Background:
    def __init__(self, picture: Array) -> None:
        """`picture` is a thumbnail of the searched area with no part in it."""
        self.picture, self.size = picture, size_of(picture)
        near = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * SLACK + 1,) * 2)
        self._darkest, self._brightest = cv2.erode(picture, near), cv2.dilate(picture, near)
        rim = np.ones(picture.shape[:2], bool)
        rim[1:-1, 1:-1] = False
        self._rim = np.flatnonzero(rim)[::3]
        self._rim_levels = self._on_rim(picture)

    def difference(self, frame: Pyramid) -> Array:
        """uint8 [rows, columns]: how many grey levels each pixel is from any background that could be there."""
        thumbnail = frame.whole(self.size)
        ratios = np.sort(self._on_rim(thumbnail) / self._rim_levels)
        gain = min(max(float(ratios[len(ratios) // 2]), 1 / MAX_GAIN), MAX_GAIN)
        darker = cv2.subtract(cv2.convertScaleAbs(self._darkest, alpha=gain), thumbnail)
        brighter = cv2.subtract(thumbnail, cv2.convertScaleAbs(self._brightest, alpha=gain))
        difference = largest_channel(cv2.max(darker, brighter))
        if frame.hidden is not None:
            difference[cv2.resize(frame.hidden, self.size, interpolation=cv2.INTER_AREA) > 0] = 0
        return difference

    def is_usual(self, frame: Pyramid) -> bool:
        """Is the frame, as a whole, about as bright as the background?"""
        found, usual = (sum(cv2.mean(picture)) + 4 for picture in (frame.whole(self.size), self.picture))
        return bool(1 / USUAL_GAIN < found / usual < USUAL_GAIN)

    def _on_rim(self, picture: Array) -> Array:
        """The offset keeps the noise of a black background out of the ratio."""
        return np.asarray(picture.reshape(self.size[0] * self.size[1], -1)[self._rim].sum(1, dtype=np.float32) + 4)


def largest_blob(difference: Array, contrast: int) -> tuple[Blob, Array] | None:
    """Of the pixels that differ by more than `contrast`. Also gives its outline, as OpenCV's contour."""
    mask = cv2.dilate(above(difference, contrast), JOIN)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    (width, height), (left, top, across, down) = size_of(mask), cv2.boundingRect(outline)
    # A shadow differs little, and must not pull the centre far. Past a clear difference, all pixels count alike.
    weights = cv2.convertScaleAbs(np.maximum(difference, contrast) - contrast, alpha=255 / (CLEAR * contrast))
    moments = cv2.moments(weights[top : top + down, left : left + across])
    x, y = left + moments["m10"] / moments["m00"] + 0.5, top + moments["m01"] / moments["m00"] + 0.5
    return Blob(x / width, y / height, cv2.contourArea(outline) / mask.size), outline
