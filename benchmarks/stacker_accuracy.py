"""The stacker's accuracy, on the pictures that it held out."""

import joblib
from sklearn.metrics import roc_auc_score

from benchmarks.common import SETS, parts_of
from edged.model.session import Session
from edged.parallel import cores
from edged_export.data.screening import screen
from edged_export.framing.choice import choose_view
from edged_export.options import Options
from edged_export.stacker.presets import PRESETS
from edged_export.stacker.train import fit


def fitted_stacker(parts, preset, seed=0):
    parts, options = sorted(parts, key=lambda part: part.digest), Options(method="stacker", preset=preset, seed=seed)
    view = choose_view(parts, options, PRESETS[preset].input_shape)
    with joblib.parallel_config(n_jobs=cores()):
        return fit([parts], view, screen(parts, view), options)


def _measure(parts, preset, seed):
    trained, _ = fitted_stacker(parts, preset, seed)
    rows = trained.record["held_out"]
    from_test = {part.digest for part in parts if part.picture.split == "test"}

    def auroc(rows):
        return roc_auc_score([row["defective"] for row in rows], [row["score"] for row in rows])

    def rejected(defective):
        verdicts = [row["rejected"] for row in rows if row["defective"] == defective]
        return sum(verdicts) / len(verdicts)

    figures = {"all": auroc(rows), "test": auroc([row for row in rows if row["digest"] in from_test])}
    if preset == "paper":  # the only one with parts that its final model has not seen
        session, by_digest = Session(trained.graphs["main"].onnx), {part.digest: part for part in parts}
        scores = [session(trained.samples.one(by_digest[row["digest"]]))["score"].item() for row in rows]
        threshold = trained.graphs["main"].calibration.threshold
        figures["verdicts"] = len(rows)
        figures["differing"] = sum(
            (score > threshold) != row["rejected"] for score, row in zip(scores, rows, strict=True)
        )
    print(preset, figures, flush=True)
    return {**figures, "false_rejects": rejected(False), "caught": rejected(True)}


def stacker(data):
    parts = {name: parts_of(data, name) for name in SETS}
    return {
        "line": {name: _measure(parts[name], "line", 0) for name in SETS},
        "paper": {name: [_measure(parts[name], "paper", seed) for seed in range(5)] for name in ("bottle", "screw")},
    }
