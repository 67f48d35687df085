"""Changes drawn on test pictures: harmless ones that must change no verdict, and gross ones that must not pass."""

import cv2
import numpy as np

from edged_export.framing.moves import Move

SPOT_SHARE, CORNER_SHARE = 0.002, 0.4


def _shifted(pixels, rng):
    heading = rng.uniform(0, 2 * np.pi)
    return Move(0.05 * np.cos(heading), 0.05 * np.sin(heading), 0, mirrored_edge=False).apply(pixels)


def _turned(pixels, rng):
    return Move(0, 0, rng.choice([-10, 10]), mirrored_edge=False).apply(pixels)


def _rim_colour(pixels):
    return np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)


def _quarter_gone(pixels, rng):
    """The quarter meets the others at the middle of what differs from the rim."""
    part = np.atleast_3d(np.abs(pixels - _rim_colour(pixels))).max(2) > 40
    row, column = np.argwhere(part if part.mean() > 0.02 else np.ones_like(part)).mean(0).astype(int)
    changed = pixels.copy()
    changed[tuple(slice(at) if rng.random() < 0.5 else slice(at, None) for at in (row, column))] = _rim_colour(pixels)
    return changed


def _absent(pixels, rng):
    return np.clip(_rim_colour(pixels) + rng.normal(0, 1.5, pixels.shape), 0, 255).astype(np.uint8)


def _spot(pixels, rng):
    """Black or white, whichever stands out more."""
    height, width = pixels.shape[:2]
    radius = round((SPOT_SHARE * height * width / np.pi) ** 0.5)
    in_corner = rng.random() < CORNER_SHARE
    x, y = (
        int(rng.choice([radius + 1, side - radius - 2]) if in_corner else rng.integers(radius, side - radius))
        for side in (width, height)
    )
    level = 255 if pixels[y - radius : y + radius, x - radius : x + radius].mean() < 128 else 0
    return cv2.circle(pixels.copy(), (x, y), radius, (level,) * 3, cv2.FILLED, cv2.LINE_AA)


HARMLESS = {
    "Shifted by 5% of the frame": _shifted,
    "Turned by 10°": _turned,
    "15% darker": lambda pixels, _: cv2.convertScaleAbs(pixels, alpha=0.85),
    "15% brighter": lambda pixels, _: cv2.convertScaleAbs(pixels, alpha=1.15),
}
GROSS = {"A quarter gone": _quarter_gone, "The part absent": _absent, "A spot on 0.2% of the frame": _spot}
