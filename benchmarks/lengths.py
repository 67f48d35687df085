"""Scratches and spots of known length, drawn on good test pictures that are taken to have 10 pixels a millimetre."""

import numpy as np

from benchmarks.common import in_test, parts_of, retrained
from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from tests.rig.parts import with_blemish

SETS = ("bottle", "capsule", "juice_bottle", "magnetic_tile", "solar_cell")
LENGTHS_MM, LIMIT_MM, TRIALS = (1, 2, 3, 5, 7, 10), 2.5, 5


def _measure(data, name):
    model = retrained("lengths", data / name, "--mm-per-pixel", 0.1, "--min-defect-mm", LIMIT_MM)
    limited, measuring = Inspector.load(model), Inspector.load(model)
    no_limit = measuring.manifest.millimetres.model_copy(update={"min_defect": None})
    measuring.manifest = measuring.manifest.model_copy(update={"millimetres": no_limit})
    good = (part.read().pixels for part in in_test(parts_of(data, name)) if not part.defective)
    good = [pixels for pixels in good if measuring.inspect(Frame(pixels)).verdict == "pass"]
    rng, rows = np.random.default_rng(0), []
    for shape in ("scratch", "spot"):
        for length in LENGTHS_MM:
            for _ in range(TRIALS):
                pixels = good[rng.integers(len(good))]
                centre = np.multiply(pixels.shape[1::-1], 0.5 + rng.uniform(-1, 1, 2) * (0.15, 0.06))
                frame = Frame(with_blemish(pixels, shape, 10 * length, centre, rng.uniform(0, np.pi)))
                found = [region["length_mm"] for region in measuring.inspect(frame).regions]
                passes = limited.inspect(frame).verdict == "pass"
                rows.append({"shape": shape, "length": length, "found": max(found, default=None), "passes": passes})
    return rows


def lengths(data):
    results = {}
    for name in SETS:
        rows = _measure(data, name)
        seen = [row for row in rows if row["found"]]
        small, large = ([row for row in seen if (row["length"] > LIMIT_MM) == over] for over in (False, True))
        results[name] = {
            "drawn": len(rows),
            "seen": len(seen),
            "within": sum(abs(row["found"] / row["length"] - 1) <= 0.25 for row in seen),
            "small": [sum(row["passes"] for row in small), len(small)],
            "large": [sum(row["passes"] for row in large), len(large)],
        }
        print(name, results[name], flush=True)
    return results
