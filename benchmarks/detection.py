"""What a plain `edged train` catches, on colour and on the `test/` pictures alone."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.changes import GROSS, HARMLESS
from benchmarks.common import SETS, in_test, parts_of, retrained, trained
from benchmarks.ranking import ranking_figures
from edged.model.inspector import Inspector
from edged.parallel import ordered_map
from edged.pictures.frame import Frame

SEEDS, THOROUGH_SEEDS, MISFILED_SHARE, FEW_PARTS = 3, 1, 0.04, 25


def figures_of(model, parts, change=lambda pixels, _: pixels):
    """A part that was not inspected counts as rejected, and ranks highest."""
    inspector = Inspector.load(model)

    def inspect(index):
        return inspector.inspect(Frame(change(parts[index].read().pixels, np.random.default_rng(index))))

    findings = list(ordered_map(inspect, range(len(parts))))
    defective = np.array([part.defective for part in parts])
    rejected = np.array([finding.verdict != "pass" for finding in findings])
    figures = {"good": int((~defective).sum()), "rejected": int(rejected[~defective].sum())}
    if defective.any():
        scores = [1e9 if finding.score is None else finding.score for finding in findings]
        figures |= {"caught": rejected[defective].mean(), **ranking_figures(defective, scores)}
    locator = inspector.view.spec.locator
    sees = (
        "texture" if locator is None else "loose part" if locator.loose else "fixed part" if locator.part else "scene"
    )
    return figures | {"stated": inspector.calibration.supported_false_reject, "sees": sees}


def _first_model(data, name):
    return trained(f"fusion-{name}-0", data / name, "--no-geometry")


def detection(data):
    results = {name: [] for name in SETS}
    for name in SETS:
        for seed in range(SEEDS):
            model = retrained(f"fusion-{name}-{seed}", data / name, "--no-geometry", "--seed", seed)
            results[name].append(figures_of(model, in_test(parts_of(data, name))))
            print(name, results[name][-1], flush=True)
    return results


def thorough(data):
    results = {name: [] for name in SETS}
    for seed in range(THOROUGH_SEEDS):
        for name in SETS:
            options = "--no-geometry", "--preset", "thorough", "--seed", seed
            results[name].append(
                figures_of(retrained(f"thorough-{name}", data / name, *options), in_test(parts_of(data, name)))
            )
            print(name, results[name][-1], flush=True)
    return results


def few(data):
    models = ((name, retrained("few", data / name, "--no-geometry", "--shots", FEW_PARTS)) for name in SETS)
    return {name: figures_of(model, in_test(parts_of(data, name))) for name, model in models}


def changes(data):
    results = {"harmless": {}, "gross": {}}
    for name in SETS:
        model, parts = _first_model(data, name), in_test(parts_of(data, name))
        for label, change in {"As taken": lambda pixels, _: pixels, **HARMLESS}.items():
            results["harmless"].setdefault(label, {})[name] = figures_of(model, parts, change)
        for label, change in GROSS.items():
            results["gross"].setdefault(label, {})[name] = figures_of(
                model, [p for p in parts if not p.defective], change
            )
    return results


def misfiled(data):
    """Some of `test/`'s defects are filed as good. Both models are measured on the rest."""
    results = {"Clean": {}, "Misfiled": {}}
    for name in SETS:
        parts = parts_of(data, name)
        good = [part for part in parts if part.picture.split == "train"]
        defects = [part for part in in_test(parts) if part.defective]
        wrong = [defects[at] for at in np.random.default_rng(0).permutation(len(defects))]
        wrong = wrong[: round(MISFILED_SHARE * len(good))]
        with tempfile.TemporaryDirectory() as work:
            (folder := Path(work) / "good").mkdir()
            for number, part in enumerate(good + wrong):
                (folder / f"{number}{part.picture.path.suffix}").symlink_to(part.picture.path)
            model = retrained(f"misfiled-{name}", work)
        rest = [part for part in in_test(parts) if part not in wrong]
        results["Clean"][name] = figures_of(_first_model(data, name), rest)
        results["Misfiled"][name] = figures_of(model, rest)
        print(name, [one[name] for one in results.values()], flush=True)
    return results
