"""Pictures as a nudged camera would have taken them."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.pixels import significant_bits, size_of
from edged.pictures.frame import Frame

# As a share of the picture's sides, and in degrees.
MAX_SHIFT, MAX_TURN = 0.05, 10
MAX_LIGHT_CHANGE = 0.15


@dataclass(frozen=True)
class Move:
    across: float
    down: float
    turn: float
    mirrored_edge: bool
    """What comes into view is a mirror image of the picture, and otherwise its edge drawn out."""

    @classmethod
    def at_random(cls, rng: np.random.Generator) -> Self:
        across, down, turn = rng.uniform(-1, 1, 3) * [MAX_SHIFT, MAX_SHIFT, MAX_TURN]
        return cls(across, down, turn, bool(rng.random() < 0.5))

    def matrix(self, width: float, height: float) -> Array:
        """3 × 3, from a place in the picture to its place in the moved one."""
        turned = cv2.getRotationMatrix2D((width / 2, height / 2), self.turn, 1)
        shift = [[0, 0, self.across * width], [0, 0, self.down * height]]
        return np.vstack([np.add(turned, shift), [0, 0, 1]])

    def apply(self, picture: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        border = cv2.BORDER_REFLECT if self.mirrored_edge else cv2.BORDER_REPLICATE
        size = size_of(picture)
        return cv2.warpAffine(picture, self.matrix(*size)[:2], size, flags=interpolation, borderMode=border)


def nudged(frame: Frame, rng: np.random.Generator) -> Frame:
    """Moved, and in a little more or less light."""
    move, gain = Move.at_random(rng), 1 + rng.uniform(-MAX_LIGHT_CHANGE, MAX_LIGHT_CHANGE)
    lit = cv2.addWeighted(move.apply(frame.pixels), gain, frame.pixels, 0, 0)
    pixels = np.minimum(lit, 2 ** significant_bits(frame.pixels) - 1)
    # A blend of a hole and a point would be a point that is not there.
    return Frame(pixels, None if frame.depth is None else move.apply(frame.depth, cv2.INTER_NEAREST))
