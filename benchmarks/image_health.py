"""What image health turns away, on each set's `test/` pictures."""

import cv2
import numpy as np

from benchmarks.common import SETS, in_test, parts_of
from edged.model.health import complaint, measure
from edged.pictures.frame import Frame
from edged_export.data.samples import Samples
from edged_export.framing.choice import choose_view
from edged_export.fusion.presets import PRESETS
from edged_export.options import Options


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
    for name in SETS[:4]:
        parts, preset = parts_of(data, name), PRESETS["line"]
        good = [part for part in parts if part.picture.split == "train"]
        training = Samples(choose_view(good, Options(), preset.input_shape))
        list(training.map(len, good, "Measuring"))
        view, trained = training.view, training.health_spec()
        pictures = [part.read().pixels for part in in_test(parts)]
        for label, change in CHANGES.items():
            samples = (view.look(Frame(change(pixels)))[0].cut.pixels for pixels in pictures)
            results[label][name] = np.mean([bool(complaint(measure(one), trained)) for one in samples])
    return results
