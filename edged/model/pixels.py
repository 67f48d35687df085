"""Changes of depth and size that every user of a frame's pixels shares."""

import cv2
import numpy as np

from edged.arrays import Array

Size = tuple[int, int]
"""Width and height."""


def significant_bits(pixels: Array) -> int:
    """The smallest camera format (8, 10, 12, 14 or 16 bits) that holds these values."""
    if pixels.dtype == np.uint8:
        return 8
    return max(8, (int(pixels.max()).bit_length() + 1) // 2 * 2)


def eight_bits(pixels: Array, bits: int) -> Array:
    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))


def grey(pixels: Array) -> Array:
    """[height, width], from one channel or from BGR."""
    if pixels.ndim == 3 and pixels.shape[2] == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    return pixels.reshape(pixels.shape[:2])


def largest_channel(pixels: Array) -> Array:
    """[height, width]. NumPy's maximum along a short last axis is many times slower."""
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels.reshape(pixels.shape[:2])
    blue, green, red = cv2.split(pixels)
    return cv2.max(cv2.max(blue, green), red)


def above(values: Array, level: float) -> Array:
    """A uint8 mask, from uint8 values: 255 where they are over the level."""
    return cv2.threshold(values, level, 255, cv2.THRESH_BINARY)[1]


def rim(pixels: Array) -> Array:
    """The pixels of the first and last row and column, one after another."""
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def size_of(pixels: Array) -> Size:
    return pixels.shape[1], pixels.shape[0]


def size_with_area(shape: tuple[float, float], side: float) -> Size:
    """The size of this shape that has about `side` × `side` pixels. A very long shape is at least 8 pixels thick."""
    scale = side / (shape[0] * shape[1]) ** 0.5
    return max(8, round(shape[0] * scale)), max(8, round(shape[1] * scale))


def resize(pixels: Array, size: Size) -> Array:
    """A new array to which every source pixel has contributed.

    Halving, then one bilinear step, is several times as fast as INTER_AREA at an odd ratio.
    """
    while True:
        height, width = pixels.shape[:2]
        half = [(have + 1) // 2 if have >= 2 * want else have for have, want in zip((width, height), size, strict=True)]
        if half == [width, height]:
            return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR)
