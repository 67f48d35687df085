"""Fusion on cable_gland with its depth, on the `test/` pictures alone."""

import time

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import in_test, parts_of, retrained
from benchmarks.rivals import rival_scores
from edged.model.archive import load_archive
from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from edged_export.data.survey import Survey
from edged_export.evaluation.evaluate import evaluate
from edged_export.framing.choice import choose_view
from edged_export.freezing.model_file import assemble
from edged_export.fusion.presets import choose_preset
from edged_export.fusion.product import fit_product
from edged_export.fusion.selection import select
from edged_export.fusion.train import finish, fit_rules
from edged_export.options import Options

KEPT = ("auroc", "pixel_auroc", "aupro", "good", "defective", "false_reject_rate", "recall", "branch_auroc")
# 2 mm in the set's units, and pixels.
DENT_DEPTH, DENT_SIGMA = 100, 10
VARIANTS = {
    **{f"{shots} shots": ("--shots", shots) for shots in (10, 50)},
    "ResNet-18 backbone": ("--backbone", "resnet18.tv_in1k"),
    "residual auxiliary": ("--auxiliary", "residual"),
}


def _figures(archive, parts, **how):
    figures = evaluate(archive, Survey(in_test(parts), 0, 0), **how).figures()
    return {key: figures[key] for key in KEPT}


def _dented(frame):
    """In the middle of the part, and in the scan alone."""
    row, column = np.argwhere(cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2GRAY) > 40).mean(0)
    rows, columns = np.indices(frame.depth.shape)
    dent = DENT_DEPTH * np.exp(-(np.square(rows - row) + np.square(columns - column)) / (2 * DENT_SIGMA**2))
    return Frame(frame.pixels, ((frame.depth + dent) * (frame.depth > 0)).astype(np.uint16))


def geometry(data):
    parts = parts_of(data, "cable_gland", geometry=True)
    archive = load_archive(retrained("fusion-3d-line", data / "cable_gland"))
    inspector = Inspector(archive)
    good = [part.read() for part in in_test(parts) if not part.defective]
    return {
        "fused": _figures(archive, parts),
        "colour_only": _figures(archive, parts, colour_only=True),
        "five_shots": [
            _figures(load_archive(retrained("variant", data / "cable_gland", "--shots", 5, "--seed", seed)), parts)[
                "auroc"
            ]
            for seed in range(3)
        ],
        "dents_caught": sum(inspector.inspect(_dented(frame)).verdict == "fail" for frame in good),
        "variants": {
            label: _figures(load_archive(retrained("variant", data / "cable_gland", *options)), parts)["auroc"]
            for label, options in VARIANTS.items()
        },
    }


def paper(data):
    parts, options = parts_of(data, "cable_gland", geometry=True), Options(preset="paper")
    preset, good, started = choose_preset(options), select(parts, options).good, time.perf_counter()
    product = fit_product(good, choose_view(good, options, preset.input_shape), preset, options)
    (rules,) = fit_rules([product], preset, options)
    archive = assemble("paper", finish(product, rules, [], options), options)
    minutes = (time.perf_counter() - started) / 60
    rivals = rival_scores(rules["main"], product.held_out["main"], product.maps("main", product.encode(in_test(parts))))
    defective = [part.defective for part in in_test(parts)]
    return {
        "fit_minutes": minutes,
        "steps": preset.steps,
        "fused": _figures(archive, parts),
        "colour_only": _figures(archive, parts, colour_only=True),
        "rivals": {name: roc_auc_score(defective, scores) for name, scores in rivals.items()},
    }
