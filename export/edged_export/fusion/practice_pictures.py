"""The pictures that a backbone is narrowed on: pieces of good parts, some with synthetic defects, and collages.

The collages keep the channels that no good part needs, but a real defect might.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.view import Sample
from edged_export.fusion.synthetic_defects import with_defects

PARTS, PIECES, COLLAGES = 24, 120, 48
# Under the least side, pieces have too few patches to fit on.
SIDE, LEAST_SIDE = 160, 96


def practice_pictures(good: Sequence[Sample], rng: np.random.Generator) -> Array:
    """uint8 RGB [count, side, side, 3]. They are grey if the product's pictures are."""
    height, width, channels = good[0]["pixels"].shape
    side = min(SIDE, height, width)
    pictures = [_collage(side, channels, rng) for _ in range(COLLAGES)]
    for number in range(PIECES):
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        piece: Sample = {"pixels": good[number % len(good)]["pixels"][top : top + side, left : left + side].copy()}
        if rng.random() < 0.5:
            piece, _ = with_defects(piece, grid=(1, 1), tiles=1, slope=1, rng=rng)
        pictures.append(piece["pixels"])
    return np.stack([cv2.cvtColor(one, cv2.COLOR_BGR2RGB if channels == 3 else cv2.COLOR_GRAY2RGB) for one in pictures])


def _collage(side: int, channels: int, rng: np.random.Generator) -> Array:
    """Shapes of every size that cover each other, with a grain. Such "dead leaves" resemble photographs."""
    picture = np.zeros((side, side, channels), np.float32)
    colourfulness = rng.choice([0, 0.15, 0.4, 1])
    for _ in range(int(_on_log_scale(12, 600, rng))):
        size = min(side, 5 / (rng.random() + 1e-3) ** 0.9)  # mostly small
        lengths = size * _on_log_scale(1, 4.5, rng), size / _on_log_scale(1, 7, rng)
        box = tuple(rng.uniform(0, side, 2)), lengths, rng.uniform(0, 180)
        colour = (rng.uniform(-128, 128) + colourfulness * rng.uniform(-128, 128, channels)).tolist()
        if rng.random() < 0.5:
            cv2.ellipse(picture, box, colour, cv2.FILLED)
        else:
            cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), colour)
    contrast, brightness = rng.uniform(0.15, 1), rng.uniform(70, 190)
    picture = picture * contrast + brightness
    for cells in (4, 12, 40, side):
        grain = cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
        picture += grain[..., None] * _on_log_scale(1, 20, rng)
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.2)).clip(0, 255), np.uint8)


def _on_log_scale(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
