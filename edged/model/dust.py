"""Smooths the background round a located part, so that dust on the mat neither fails a part nor sets the threshold."""

import math

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.pixels import Size, above, largest_channel, resize, size_of

# A speck is up to this share of the frame's side across. It is removed by a median over twice as much.
SPECK_SHARE, MEDIAN = 0.012, 5
# Whatever is this many specks long is not dust.
MAX_LENGTH = 2.5
NEIGHBOURS = np.ones((3, 3), np.uint8)


class DustFilter:
    def __init__(self, outline: Array, typical: Array, contrast: int, frame_side: float) -> None:
        """`outline` is the part's uint8 mask in the model's input, and `frame_side` is in the input's pixels too."""
        self._contrast, (width, height) = contrast, size_of(outline)
        reduction = max(1, SPECK_SHARE * frame_side / (MEDIAN / 2))
        self._size: Size = math.ceil(width / reduction), math.ceil(height / reduction)
        self._longest = MAX_LENGTH * SPECK_SHARE * frame_side / reduction + 2
        self._part = above(resize(outline, self._size), 127)
        self._typical = resize(typical, self._size)

    def __call__(self, pixels: Array) -> Array:
        """The part stays as it is, and so does anything that is large, long or joined to it."""
        small = resize(pixels, self._size)
        smooth = cv2.medianBlur(small, MEDIAN)
        stands_out = cv2.max(self._differs(smooth, small), self._differs(smooth, self._typical))
        beside_part = cv2.dilate(stands_out & ~self._part, NEIGHBOURS)
        objects = cv2.max(beside_part, self._part)
        for outline in cv2.findContours(objects, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            is_dust = max(cv2.boundingRect(outline)[2:]) <= self._longest
            if is_dust:
                cv2.drawContours(objects, [outline], 0, (0,), cv2.FILLED)
        kept = cv2.resize(cv2.max(objects, self._part), size_of(pixels), interpolation=cv2.INTER_NEAREST)
        return cv2.copyTo(pixels, kept, cv2.resize(smooth, size_of(pixels)))

    def _differs(self, first: Array, second: Array) -> Array:
        return above(largest_channel(cv2.absdiff(first, second)), self._contrast)
