"""Where a part lies, and the window round it that the model sees.

Lengths are in pixels of a typical training picture, whatever the size of the frame at hand. The origin is the top
left corner of the searched area, and a pixel's centre lies at a half.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.pixels import Size, size_of

Point = tuple[float, float]


class Pose(NamedTuple):
    """The part's own origin in the searched area, and its turn in degrees, clockwise."""

    x: float
    y: float
    turn: float

    @classmethod
    def of(cls, matrix: Array) -> Self:
        return cls(float(matrix[0, 2]), float(matrix[1, 2]), math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])))

    def in_area(self, x: float, y: float) -> Point:
        """Where this point of the part lies. For a few points, plain numbers are far quicker than `matrix`."""
        cos, sin = math.cos(math.radians(self.turn)), math.sin(math.radians(self.turn))
        return self.x + cos * x - sin * y, self.y + sin * x + cos * y

    def matrix(self) -> Array:
        """3 × 3, from the part's coordinates to the area's."""
        cos, sin = math.cos(math.radians(self.turn)), math.sin(math.radians(self.turn))
        return np.array([[cos, -sin, self.x], [sin, cos, self.y], [0, 0, 1]])


class Window(NamedTuple):
    """A rectangle in the part's own coordinates."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def shape(self) -> tuple[float, float]:
        return self.right - self.left, self.bottom - self.top

    def grown(self, margin: float) -> Self:
        return type(self)(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def within(self, limits: Self) -> Self:
        left, top = max(self.left, limits.left), max(self.top, limits.top)
        return type(self)(left, top, min(self.right, limits.right), min(self.bottom, limits.bottom))

    def matrix(self, size: Size) -> Array:
        """3 × 3, from the pixel indices of a picture of the window to the part's coordinates."""
        across, down = (self.right - self.left) / size[0], (self.bottom - self.top) / size[1]
        return np.array([[across, 0, self.left + across / 2], [0, down, self.top + down / 2], [0, 0, 1]])

    def inverse(self, size: Size) -> Array:
        across, down = size[0] / (self.right - self.left), size[1] / (self.bottom - self.top)
        return np.array([[across, 0, -across * self.left - 0.5], [0, down, -down * self.top - 0.5], [0, 0, 1]])


@dataclass(frozen=True, slots=True)
class Placement:
    pose: Pose
    window: Window

    def corners(self) -> list[Point]:
        """In the area."""
        left, top, right, bottom = self.window
        return [self.pose.in_area(*corner) for corner in ((left, top), (right, top), (right, bottom), (left, bottom))]

    def bounds(self) -> Window:
        """The smallest upright rectangle of the area that holds the window."""
        across, down = zip(*self.corners(), strict=True)
        return Window(min(across), min(down), max(across), max(down))

    def cut(self, picture: Array, area: Window, size: Size, outside: int | None = None) -> Array:
        """The window, upright, from a picture of `area`. Past the picture's edge is `outside`, or else the edge."""
        return _warp(picture, self._matrix(size, area, size_of(picture)), size, cv2.WARP_INVERSE_MAP, outside)

    def paste(self, picture: Array, area: Window, size: Size, outside: float | None = 0) -> Array:
        """The reverse of `cut`: a picture of `area`, from one of the window."""
        return _warp(picture, self._matrix(size_of(picture), area, size), size, 0, outside)

    def _matrix(self, window_size: Size, area: Window, area_size: Size) -> Array:
        """2 × 3, from the pixel indices of the window's picture to those of the area's."""
        across, down = self.window.shape[0] / window_size[0], self.window.shape[1] / window_size[1]
        x, y = self.pose.in_area(self.window.left + across / 2, self.window.top + down / 2)
        cos, sin = math.cos(math.radians(self.pose.turn)), math.sin(math.radians(self.pose.turn))
        x_scale, y_scale = area_size[0] / area.shape[0], area_size[1] / area.shape[1]
        return np.array(
            [
                [x_scale * cos * across, -x_scale * sin * down, x_scale * (x - area.left) - 0.5],
                [y_scale * sin * across, y_scale * cos * down, y_scale * (y - area.top) - 0.5],
            ]
        )


def turn_between(start: float, end: float) -> float:
    """The shorter way round, from −180 to 180 degrees."""
    return (end - start + 180) % 360 - 180


def _warp(picture: Array, matrix: Array, size: Size, direction: int, outside: float | None) -> Array:
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    flags = cv2.INTER_LINEAR | direction
    return cv2.warpAffine(picture, matrix, size, flags=flags, borderMode=border, borderValue=[outside or 0] * 4)
