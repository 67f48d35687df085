"""What image health turns away, on each set's `test/` pictures."""

import cv2
import numpy as np

from benchmarks.common import CACHE, SETS, in_test, parts_of
from edged.model.health import complaint, measure
from edged.model.inspector import Inspector
from edged.pictures.frame import Frame


def _noisy(pixels):
    """A blind camera still has sensor noise."""
    return np.clip(pixels + np.random.default_rng(0).normal(0, 1, pixels.shape), 0, 255).astype(np.uint8)


CHANGES = {
    "Unchanged, defects included": lambda pixels: pixels,
    "Exposure × 0.7": lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.7),
    "Exposure × 1.3": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.3),
    "Lens cap": lambda pixels: _noisy(np.full(pixels.shape, 3.0)),
    "Glare (90% white)": lambda pixels: _noisy(0.1 * pixels + 229),
    "Defocus (σ of 1% of the side)": lambda pixels: _noisy(cv2.GaussianBlur(pixels, (0, 0), max(pixels.shape) / 100)),
}


def health(data):
    results = {label: {} for label in CHANGES}
    for name in SETS:
        inspector = Inspector.load(CACHE / f"models/fusion-{name}-0.edged")
        pictures = [part.read().pixels for part in in_test(parts_of(data, name))]
        for label, change in CHANGES.items():
            samples = (inspector.view.sample(Frame(change(pixels)))["pixels"] for pixels in pictures)
            results[label][name] = np.mean(
                [bool(complaint(measure(one), inspector.manifest.health)) for one in samples]
            )
    return results
