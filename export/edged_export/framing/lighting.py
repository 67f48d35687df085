"""Learns the usual light, and what a good part looks like in it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edged.arrays import Array
from edged.model import light
from edged.model.manifest import LightSpec

# Darker levels are mostly noise, and brighter ones clip when the light rises.
DARKEST, BRIGHTEST = 25, 205
STEADIEST_SHARE, MIN_CELLS, MAX_CELLS = 0.25, 8, 128
TYPICAL_OF = 41


def learn_light(pictures: Sequence[Array], ignored: Array | None) -> tuple[LightSpec | None, Array]:
    """From good pictures as the model sees them. Also gives the typical one."""
    levels = np.array([light.cell_levels(picture) for picture in pictures])
    usual = np.median(levels, axis=0)
    if ignored is not None:
        near_mask = cv2.resize(ignored, (light.CELLS_A_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        usual[cv2.dilate(near_mask, np.ones((3, 3), np.uint8)).repeat(len(usual) // near_mask.size) > 0] = 0
    usable = np.flatnonzero((usual > DARKEST) & (usual < BRIGHTEST))
    if len(usable) < MIN_CELLS:
        usable = np.flatnonzero((usual > DARKEST / 2) & (usual < light.CLIPPED))
    if len(usable) < MIN_CELLS:
        return None, np.median(pictures[:TYPICAL_OF], axis=0).astype(np.uint8)
    unsteadiness = np.quantile(np.abs(levels[:, usable] / usual[usable] - 1), 0.85, axis=0)
    cells = np.sort(usable[np.argsort(unsteadiness)[: max(MIN_CELLS, round(STEADIEST_SHARE * len(usable)))]])
    step = math.ceil(len(cells) / MAX_CELLS)
    cells = cells[::step]
    spec = LightSpec(cells=cells.tolist(), levels=usual[cells].tolist(), range=(1, 1), spread=0)
    found = np.maximum([light.brightness(one, spec) for one in levels], 0.01)
    darkest, brightest = map(float, np.quantile(found, [0.03, 0.97]))
    spread = float(np.quantile(np.abs(np.log(found)), 0.68))
    evened = [picture / np.float32(one) for picture, one in zip(pictures[:TYPICAL_OF], found, strict=False)]
    typical = np.median(evened, axis=0).clip(0, 255).round().astype(np.uint8)
    return spec.model_copy(update={"range": (darkest, brightest), "spread": spread}), typical
