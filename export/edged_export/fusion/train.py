"""Trains fusion for one product or several: branches, the rule, the threshold, and the frozen graphs."""

from collections.abc import Sequence

import numpy as np
from joblib import Parallel, delayed

from edged.model.manifest import GraphName
from edged.model.session import Session
from edged.model.view import View
from edged_export import thresholds
from edged_export.data.strays import name_suspects
from edged_export.data.survey import Part
from edged_export.freezing.graph import Graph
from edged_export.freezing.model_file import FrozenGraph, Trained, require_parity
from edged_export.fusion.bounded_rule import BoundedRule, confidences, picture_scores, top_count
from edged_export.fusion.presets import Preset, choose_preset
from edged_export.fusion.product import Product, fit_product
from edged_export.fusion.rule import Rule, run_on_maps, scores
from edged_export.fusion.selection import Selection
from edged_export.fusion.strongest_rule import StrongestRule
from edged_export.options import Options

PARITY_PARTS, PARITY_TOLERANCE = 4, 1e-2
# A flaw that locating finds scores this many times as far above the threshold as that is above the median.
FLAW_MARGIN = 5


def train(jobs: Sequence[tuple[Selection, View]], options: Options, *, distributed: bool = False) -> list[Trained]:
    """One model a product. They share c_d's reference, and perhaps their statistics."""
    preset = choose_preset(options)
    # On one machine each product already uses every core.
    parallel = Parallel() if distributed else Parallel(1, backend="sequential")
    fitted = parallel(delayed(fit_product)(selection.good, view, preset, options) for selection, view in jobs)
    rules = fit_rules(fitted, preset, options)
    return [
        finish(product, own_rules, selection.known_defects, options)
        for product, own_rules, (selection, _) in zip(fitted, rules, jobs, strict=True)
    ]


def fit_rules(products: Sequence[Product], preset: Preset, options: Options) -> list[dict[GraphName, Rule]]:
    tops = [top_count(product.encoder.grid, options.tiles) for product in products]
    auxiliary_scores = [
        picture_scores(product.held_out["main"]["auxiliary"], top) for product, top in zip(products, tops, strict=True)
    ]
    rules = []
    for product, confidence, top in zip(products, confidences(auxiliary_scores), tops, strict=True):
        others = [other for other in products if other is not product and options.pooled_statistics]
        own: dict[GraphName, Rule] = {}
        for path in product.paths:
            good = [one.held_out.get(path, one.held_out["main"]) for one in (product, *others)]
            grid = product.encoder.grid
            own[path] = (
                BoundedRule.fit(good, grid, confidence, top)
                if preset.bounded_rule
                else StrongestRule.fit(good, grid, product.encoder.on_part)
            )
        rules.append(own)
    return rules


def finish(product: Product, rules: dict[GraphName, Rule], known_defects: list[Part], options: Options) -> Trained:
    known_defects = [part for part in known_defects if part.has_geometry or not product.encoder.spec.geometry]
    graphs = {path: _freeze(product, path, rule, known_defects, options) for path, rule in rules.items()}
    name_suspects(product.suspects)
    product.samples.forget(product.suspects)
    good = scores(rules["main"], product.held_out["main"])
    probes = [product.calibrated_on[row] for row in (good.argmin(), good.argmax())]
    return Trained(product.samples, graphs, product.good + known_defects, probes)


def _freeze(product: Product, path: GraphName, rule: Rule, known_defects: list[Part], options: Options) -> FrozenGraph:
    graph = Graph()
    onnx = graph.serialise(rule.freeze(graph, product.freeze_maps(graph, path)))
    checked = product.calibrated_on[:PARITY_PARTS] + known_defects
    frozen = np.array(
        [outputs["score"].item() for outputs in product.samples.map(Session(onnx), checked, "Checking the graph")]
    )
    require_parity(frozen, scores(rule, product.maps(path, checked)), PARITY_TOLERANCE)

    outputs, rate = run_on_maps(rule.freeze, product.held_out[path]), options.false_reject
    good = outputs["score"].ravel()
    tail = thresholds.Tail.fit(good)
    threshold = thresholds.catching(frozen[len(checked) - len(known_defects) :], tail, rate)
    how = f"{rate:.2%} false rejects among good parts that the model was not fitted on"
    if product.suspects:
        how += f", less {len(product.suspects)} that scored far above the rest"
    if threshold < tail.threshold(rate):
        how += ", then lowered to catch reviewed defects"
    peaks = outputs["map"].max((1, 2))
    flaw_score = threshold + FLAW_MARGIN * (threshold - float(np.median(good)))
    return FrozenGraph(onnx, thresholds.calibration(threshold, how, good, peaks, flaw_score))
