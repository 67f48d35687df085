"""What defects teach. They are drawn from `test/`, and each model is measured on the rest of it."""

import json
from dataclasses import replace

import numpy as np

from benchmarks.common import CACHE, SETS, in_test, parts_of
from benchmarks.detection import FEW_PARTS, figures_of
from benchmarks.stacker_accuracy import fitted_stacker
from edged.model.archive import load_archive, write_archive
from edged_export.data.layouts import list_pictures
from edged_export.data.survey import Survey
from edged_export.evaluation.evaluate import evaluate
from edged_export.freezing.model_file import assemble
from edged_export.fusion.presets import choose_preset
from edged_export.fusion.product import fit_product
from edged_export.fusion.train import finish, fit_rules
from edged_export.options import Options
from edged_export.training import prepare_for_fusion

DRAWS, DEFECTS, FIRST_DAY_DEFECTS, OF_EACH_KIND = 3, 10, 5, 5


def _teacher(data, name, **settings):
    """Fits the good parts once. The function that it returns teaches defects, and gives the model's file."""
    options = Options(geometry=False, **settings)
    preset, pictures = choose_preset(options), [one for one in list_pictures(data / name) if one.split != "test"]
    job = prepare_for_fusion(pictures, options)
    product = fit_product(job.selection.good, job.view, preset, options)
    (rules,) = fit_rules([product], preset, options)

    def teach(defects, label="taught"):
        path = CACHE / f"models/{label}-{name}.edged"
        write_archive(path, assemble(name, finish(product, rules, defects, options), options))
        return path

    return teach


def _draw(parts, count, seed):
    return [parts[at] for at in np.random.default_rng(seed).permutation(len(parts))[:count]]


def _before_and_after(teach, test, count):
    untaught, runs = teach([], "untaught"), {"untaught": [], "taught": []}
    for seed in range(DRAWS):
        taught = _draw([part for part in test if part.defective], count, seed)
        rest = [part for part in test if part not in taught]
        runs["untaught"].append(figures_of(untaught, rest))
        runs["taught"].append(figures_of(teach(taught), rest))
    return runs


def _left_out(teach, by_kind):
    """For each kind, the share of it that is caught with no teaching, and when only the others are taught."""
    untaught, caught = teach([], "untaught"), {}
    for kind, own in by_kind.items():
        others = [part for other, parts in by_kind.items() if other != kind for part in parts]
        models = untaught, teach(_draw(others, DEFECTS, 0), "others")
        caught[kind] = [evaluate(load_archive(model), Survey(own, 0, 0)).figures()["recall"] for model in models]
    return caught


def _named(archive, parts):
    right, caught = np.sum(list(evaluate(archive, Survey(parts, 0, 0)).figures()["named_by_kind"].values()), axis=0)
    return right / caught


def _naming(teach, by_kind, good):
    defects, named = [part for parts in by_kind.values() for part in parts], {"fusion": [], "stacker": []}
    for seed in range(DRAWS):
        taught = [part for parts in by_kind.values() for part in _draw(parts, OF_EACH_KIND, seed)]
        rest = [part for part in defects if part not in taught]
        named["fusion"].append(_named(load_archive(teach(taught, "named")), rest))
        if seed == 0:
            stacker = assemble("stacker", fitted_stacker(good + taught, "line")[0], Options(method="stacker"))
            named["stacker"].append(_named(stacker, rest))
    return named


def teaching(data):
    results = {"all_good": {}, "first_day": {}, "left_out": {}, "named": {}}
    for name in SETS:
        parts, teach = parts_of(data, name), _teacher(data, name)
        test, by_kind = [replace(part, picture=replace(part.picture, mask=None)) for part in in_test(parts)], {}
        for part in (part for part in test if part.defective):
            by_kind.setdefault(part.picture.kind, []).append(part)
        results["first_day"][name] = _before_and_after(_teacher(data, name, shots=FEW_PARTS), test, FIRST_DAY_DEFECTS)
        results["all_good"][name] = _before_and_after(teach, test, DEFECTS)
        if len(by_kind) > 1:
            results["left_out"][name] = _left_out(teach, by_kind)
            results["named"][name] = _naming(teach, by_kind, [part for part in parts if part.picture.split == "train"])
        print(name, json.dumps({key: sets.get(name) for key, sets in results.items()}, default=float), flush=True)
    return results
