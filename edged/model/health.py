"""Is the camera seeing? Catches a cap, glare or lost focus, and leaves everything subtler to the model."""

from typing import NamedTuple

import cv2

from edged.arrays import Array
from edged.model.manifest import HealthSpec
from edged.model.pixels import grey

# How far past the extremes of training a picture may go, as factors.
DARK_MARGIN, BRIGHT_MARGIN, CONTRAST_MARGIN, SHARPNESS_MARGIN = 3.0, 5.0, 3.0, 1.5


class Health(NamedTuple):
    brightness: float
    """The mean grey level, 0 to 255."""
    contrast: float
    """The standard deviation of the grey level."""
    sharpness: float
    """Fine detail over contrast, so that exposure does not move it."""


def measure(pixels: Array, inspected: Array | None = None) -> Health:
    """`pixels` as in a Sample; `inspected` is a uint8 mask of the pixels that count."""
    levels = grey(pixels)
    mean, deviation = cv2.meanStdDev(levels, mask=inspected)
    # At half size, because sensor noise is as sharp out of focus as in it.
    half = levels.shape[1] // 2, levels.shape[0] // 2
    detail = cv2.Laplacian(cv2.resize(levels, half), cv2.CV_16S)
    fine = cv2.meanStdDev(detail, mask=None if inspected is None else cv2.resize(inspected, half) // 255)[1]
    return Health(mean.item(), deviation.item(), fine.item() / max(deviation.item(), 1e-3))


def complaint(health: Health, trained: HealthSpec) -> str | None:
    """Why the picture cannot be judged, if it cannot."""
    darkest, brightest = trained.brightness
    if health.brightness < darkest / DARK_MARGIN:
        return f"image too dark: brightness {health.brightness:.0f}, at least {darkest:.0f} in training"
    if health.brightness > 255 - (255 - brightest) / BRIGHT_MARGIN:
        return f"image too bright: brightness {health.brightness:.0f}, at most {brightest:.0f} in training"
    least_contrast, most_contrast = trained.contrast
    if health.contrast < least_contrast / CONTRAST_MARGIN:
        return f"image has no contrast: {health.contrast:.1f}, at least {least_contrast:.1f} in training"
    # A large defect on a plain part raises the contrast, and must not pass for blur.
    extra_contrast = max(1, health.contrast / max(most_contrast, 1e-3))
    least_sharpness, _ = trained.sharpness
    if health.sharpness * extra_contrast < least_sharpness / SHARPNESS_MARGIN:
        return f"image out of focus: sharpness {health.sharpness:.2f}, at least {least_sharpness:.2f} in training"
    return None
