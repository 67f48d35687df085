"""Undoes an ordinary change of light with one gain for all channels, so that colours and stains stay as they are."""

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.manifest import LightSpec
from edged.model.pixels import above, resize

# Light is undone up to this factor beyond what training saw. What is left over counts against the part.
TOLERANCE = 1.25
CELLS_A_SIDE = 24
CLIPPED, NEARLY_CLIPPED = 250, 232


def cell_levels(pixels: Array) -> Array:
    """The mean of each channel in each cell of a coarse grid, in one row."""
    return resize(pixels, (CELLS_A_SIDE, CELLS_A_SIDE)).ravel()


def brightness(levels: Array, spec: LightSpec) -> float:
    """1 for a typical training picture. The middle half of the cells decides, so a defect does not."""
    ratios = np.sort(levels[spec.cells] / spec.levels)
    quarter = len(ratios) // 4
    return float(ratios[quarter : len(ratios) - quarter].mean())


def corrected(pixels: Array, found: float, spec: LightSpec, typical: Array) -> Array:
    """`pixels`, which have the brightness `found`, as they would look at a brightness of 1."""
    gain = 1 / min(max(found, spec.range[0] / TOLERANCE), spec.range[1] * TOLERANCE)
    scaled = cv2.convertScaleAbs(pixels, alpha=gain)
    # A white background that was clipped in training stays white, though the gain be a little off.
    white = above(cv2.min(scaled, typical), NEARLY_CLIPPED)
    scaled = cv2.max(scaled, cv2.min(white, cv2.threshold(typical, CLIPPED, 255, cv2.THRESH_TOZERO)[1]))
    if gain >= 1:
        return scaled
    # All that a clipped pixel tells is that it is at least this bright.
    clipped = above(pixels, CLIPPED)
    return cv2.max(scaled, cv2.min(clipped, typical))
