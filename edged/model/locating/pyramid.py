"""A frame at halved sizes, made once, from which the locator and the model each take their picture."""

import math

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.placement import Placement, Window
from edged.model.pixels import Size, above, resize, size_of


class Pyramid:
    def __init__(self, pixels: Array, area: Window, hidden: Array | None = None) -> None:
        """`pixels` has 8 bits and shows `area`. `hidden` is a uint8 mask of it, of any size, that nothing may see."""
        self.area, self.hidden = area, hidden
        self.pixels = pixels if hidden is None else _painted_over(pixels, hidden)
        self._levels = [self.pixels]

    def whole(self, size: Size) -> Array:
        return resize(self._level(self.area.shape[0] / size[0], self.area.shape[1] / size[1]), size)

    def cut(self, placement: Placement, size: Size) -> Array:
        across, down = (length / count for length, count in zip(placement.window.shape, size, strict=True))
        level = self._level(across, down)
        # A window that is squeezed along one side would otherwise skip pixels there.
        finer = [math.ceil(step / min(across, down) / 1.5) for step in (across, down)]
        picture = placement.cut(level, self.area, (size[0] * finer[0], size[1] * finer[1]))
        return picture if finer == [1, 1] else resize(picture, size)

    def seen(self, placement: Placement, size: Size) -> Array | None:
        """A uint8 mask of the window's pixels that the frame shows; None if it shows them all."""
        (left, top, right, bottom), (width, height) = placement.bounds(), self.area.shape
        if self.hidden is None and min(left, top) >= 0 and right <= width and bottom <= height:
            return None
        if self.hidden is not None:
            return ~above(placement.cut(self.hidden, self.area, size, outside=255), 127)
        visible = np.full(self._levels[-1].shape[:2], 255, np.uint8)
        return above(placement.cut(visible, self.area, size, outside=0), 127)

    def _level(self, across: float, down: float) -> Array:
        """The smallest level whose pixels are no larger than these steps."""
        width, height = size_of(self._levels[0])
        reduction = min(across * width / self.area.shape[0], down * height / self.area.shape[1])
        wanted = max(0, int(math.log2(reduction) + 1e-6))
        while len(self._levels) <= wanted:
            width, height = size_of(self._levels[-1])
            self._levels.append(cv2.resize(self._levels[-1], ((width + 1) // 2, (height + 1) // 2)))
        return self._levels[wanted]


def _painted_over(pixels: Array, hidden: Array) -> Array:
    """In the colour that surrounds the mask, so that its edge is nothing to lock on to."""
    mask = cv2.resize(hidden, size_of(pixels), interpolation=cv2.INTER_NEAREST_EXACT)
    ring = cv2.subtract(cv2.dilate(mask, np.ones((5, 5), np.uint8)), mask)
    painted = cv2.subtract(pixels, pixels, dst=pixels.copy(), mask=mask)
    return cv2.add(painted, np.array(cv2.mean(pixels, ring)), dst=painted, mask=mask)
