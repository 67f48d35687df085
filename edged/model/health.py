"""Is the camera seeing? Catches a cap, glare or lost focus, and leaves everything subtler to the model."""

from typing import NamedTuple

import cv2

from edged.arrays import Array
from edged.model.manifest import HealthSpec

# How far past the extremes of training a picture may go, as factors.
EXPOSURE_MARGIN = 3.0
SHARPNESS_MARGIN = 2.0


class Health(NamedTuple):
    brightness: float
    """The mean grey level, 0 to 255."""
    contrast: float
    """The standard deviation of the grey level."""
    sharpness: float
    """Fine detail over coarser detail, so that exposure does not move it."""


def measure(pixels: Array, inspected: Array | None = None) -> Health:
    """`pixels` as in a Sample; `inspected` is a uint8 mask of the pixels that count."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
    mean, deviation = cv2.meanStdDev(grey, mask=inspected)
    fine = _detail(grey, inspected)
    for _ in range(2):
        size = grey.shape[1] // 2, grey.shape[0] // 2
        grey = cv2.resize(grey, size)
    coarse = _detail(grey, None if inspected is None else cv2.resize(inspected, size) // 255)
    return Health(mean.item(), deviation.item(), fine / max(coarse, 1e-3))


def complaint(health: Health, trained: HealthSpec) -> str | None:
    """Why the picture cannot be judged, if it cannot."""
    darkest, brightest = trained.brightness
    if health.brightness < darkest / EXPOSURE_MARGIN:
        return f"image too dark: brightness {health.brightness:.0f}, at least {darkest:.0f} in training"
    if health.brightness > 255 - (255 - brightest) / EXPOSURE_MARGIN:
        return f"image too bright: brightness {health.brightness:.0f}, at most {brightest:.0f} in training"
    if health.contrast < (least := trained.contrast[0]) / EXPOSURE_MARGIN:
        return f"image has no contrast: {health.contrast:.1f}, at least {least:.1f} in training"
    if health.sharpness < (least := trained.sharpness[0]) / SHARPNESS_MARGIN:
        return f"image out of focus: sharpness {health.sharpness:.2f}, at least {least:.2f} in training"
    return None


def _detail(grey: Array, mask: Array | None) -> float:
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S), mask=mask)[1].item())
