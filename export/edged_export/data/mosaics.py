"""Knows a colour camera's raw Bayer pattern that was saved as a grey picture. A model of those is blind to colour."""

import cv2
import numpy as np

from edged.arrays import Array

SIDE, BLOCK = 256, 32
# The two-pixel pattern must be this many times as strong as the four-pixel one, and this share of the brightness.
MIN_RATIO, MIN_STRENGTH = 3, 0.004


def is_mosaic(grey: Array) -> bool:
    """A lens passes less detail the finer it is, so a pattern that repeats every two pixels is the sensor's own."""
    height, width = (min(SIDE, length // BLOCK * BLOCK) for length in grey.shape)
    if not height or not width:
        return False
    top, left = (grey.shape[0] - height) // 2, (grey.shape[1] - width) // 2
    middle = grey[top : top + height, left : left + width].astype(np.float32)

    def strengths(wave: list[int]) -> Array:
        """Across, down and diagonally."""
        across, down = np.resize(wave, width).astype(np.float32), np.resize(wave, height).astype(np.float32)[:, None]
        means = (cv2.GaussianBlur(middle * pattern, (0, 0), 3) for pattern in (across, down, across * down))
        return np.array([np.abs(mean[8:-8, 8:-8]).mean() for mean in means])

    finest = strengths([1, -1])
    across, down, diagonal = (finest > MIN_RATIO * strengths([1, 1, -1, -1])) & (finest > MIN_STRENGTH * middle.mean())
    # Stripes along one axis alone are a mono sensor's column noise.
    return bool(diagonal or (across and down))
