"""Fusion's accuracy, on the `test/` pictures alone."""

import time
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import CACHE, SETS, in_test, parts_of
from benchmarks.rivals import rival_scores
from edged.model.archive import write_archive
from edged_export.data.survey import Survey
from edged_export.evaluation.evaluate import evaluate
from edged_export.freezing.model_file import assemble
from edged_export.fusion.presets import choose_preset
from edged_export.fusion.product import fit_product
from edged_export.fusion.selection import select
from edged_export.fusion.train import finish, fit_rules
from edged_export.options import Options

KEPT = ("auroc", "pixel_auroc", "aupro", "good", "defective", "false_reject_rate", "recall", "not_inspected")


def _fit(parts, options):
    return fit_product(select(parts, options), choose_preset(options), options)


def _figures(archive, parts, **how):
    figures = evaluate(archive, Survey(in_test(parts), 0, 0), **how).figures()
    return {key: figures[key] for key in KEPT}


def _freeze(product, options, name):
    (rules,) = fit_rules([product], choose_preset(options), options)
    archive = assemble(name, finish(product, rules, [], options), options)
    (CACHE / "models").mkdir(parents=True, exist_ok=True)
    write_archive(CACHE / "models" / f"{name}.edged", archive)
    return archive, rules["main"]


def _auroc(parts, scores):
    return roc_auc_score([part.defective for part in in_test(parts)], scores)


def _rivals(product, rule, parts, maps):
    return {name: _auroc(parts, scores) for name, scores in rival_scores(rule, product.held_out["main"], maps).items()}


def colour(data):
    """`line` on colour alone, three seeds. Seed 0 also gives the rival rules and the joint training."""
    parts = {name: parts_of(data, name) for name in SETS}
    results = {"seeds": {name: [] for name in SETS}, "rivals": {}, "together": {}}
    first = {}
    for seed in range(3):
        options = Options(seed=seed, geometry=False)
        for name in SETS:
            product = _fit(parts[name], options)
            archive, rule = _freeze(product, options, f"fusion-{name}-{seed}")
            results["seeds"][name].append({**_figures(archive, parts[name]), "base": rule.base})
            print(name, results["seeds"][name][-1], flush=True)
            if seed == 0:
                first[name] = product, product.maps("main", in_test(parts[name]))
                results["rivals"][name] = _rivals(product, rule, parts[name], first[name][1])
    for label, pooled in {"own statistics": False, "pooled statistics": True}.items():
        options = Options(pooled_statistics=pooled)
        rules = fit_rules([product for product, _ in first.values()], choose_preset(options), options)
        scores = {name: rule["main"].score(first[name][1]) for name, rule in zip(SETS, rules, strict=True)}
        results["together"][label] = {name: _auroc(parts[name], scores[name]) for name in SETS}
    return results


def _with_geometry(data, options):
    parts, started = parts_of(data, "cable_gland", geometry=True), time.perf_counter()
    product = _fit(parts, options)
    archive, rule = _freeze(product, options, f"fusion-3d-{options.preset}")
    return parts, {
        "fit_minutes": (time.perf_counter() - started) / 60,
        "steps": choose_preset(options).steps,
        "fused": _figures(archive, parts),
        "colour_only": _figures(archive, parts, colour_only=True),
        "rivals": _rivals(product, rule, parts, product.maps("main", in_test(parts))),
    }


def paper(data):
    return _with_geometry(data, Options(preset="paper"))[1]


def geometry(data):
    """`line` on cable_gland with depth, and its variants."""
    parts, results = _with_geometry(data, Options())
    variants = {f"{shots} shots": {"shots": shots} for shots in (5, 10, 50)}
    variants |= {
        "ResNet-18 backbone": {"backbone": "resnet18.tv_in1k"},
        "residual auxiliary": {"auxiliary": "residual"},
    }
    results["variants"] = {}
    for label, settings in variants.items():
        options = replace(Options(), **settings)
        product = _fit(parts, options)
        (rules,) = fit_rules([product], choose_preset(options), options)
        results["variants"][label] = _auroc(
            parts, np.asarray(rules["main"].score(product.maps("main", in_test(parts))))
        )
    return results
