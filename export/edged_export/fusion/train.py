"""Trains fusion for one product or several: branches, the rule, the threshold, and the frozen graphs."""

from collections.abc import Sequence

import numpy as np
from joblib import Parallel, delayed

from edged.model.manifest import GraphName
from edged.model.session import Session
from edged_export import thresholds
from edged_export.data.survey import Part
from edged_export.freezing.graph import Graph
from edged_export.freezing.model_file import FrozenGraph, Trained, require_parity
from edged_export.fusion.presets import Preset, choose_preset
from edged_export.fusion.product import Product, fit_product
from edged_export.fusion.rule import Rule, confidences, picture_scores, top_count
from edged_export.fusion.selection import select
from edged_export.options import Options
from edged_export.progress import note

PARITY_PARTS, PARITY_TOLERANCE = 4, 1e-2
# A good picture this many spreads above the median is worth a second look.
SUSPICIOUS = 6


def train(products: Sequence[Sequence[Part]], options: Options, *, distributed: bool = False) -> list[Trained]:
    """One model a product. They share c_d's reference, and perhaps their statistics."""
    preset = choose_preset(options)
    selections = [select(parts, options) for parts in products]
    # On one machine each product already uses every core.
    parallel = Parallel() if distributed else Parallel(1, backend="sequential")
    fitted = parallel(delayed(fit_product)(selection, preset, options) for selection in selections)
    rules = fit_rules(fitted, preset, options)
    return [
        finish(*each, options) for each in zip(fitted, rules, (one.known_defects for one in selections), strict=True)
    ]


def fit_rules(products: Sequence[Product], preset: Preset, options: Options) -> list[dict[GraphName, Rule]]:
    tops = [top_count(product.encoder.grid[0] * product.encoder.grid[1], options.tiles) for product in products]
    scores = [
        picture_scores(product.held_out["main"]["auxiliary"], top) for product, top in zip(products, tops, strict=True)
    ]
    rules = []
    for product, confidence, top in zip(products, confidences(scores), tops, strict=True):
        others = [other for other in products if other is not product and options.pooled_statistics]
        rules.append(
            {
                path: Rule.fit(
                    [one.held_out.get(path, one.held_out["main"]) for one in (product, *others)],
                    confidence,
                    top,
                    preset,
                )
                for path in product.paths
            }
        )
    return rules


def finish(product: Product, rules: dict[GraphName, Rule], known_defects: list[Part], options: Options) -> Trained:
    known_defects = [part for part in known_defects if part.has_geometry or not product.encoder.spec.geometry]
    graphs = {path: _freeze(product, path, rule, known_defects, options) for path, rule in rules.items()}
    scores, calibration = rules["main"].score(product.held_out["main"]), graphs["main"].calibration
    for row in np.argsort(-scores)[:3]:
        if scores[row] > calibration.good_median + SUSPICIOUS * calibration.good_spread:
            odd = product.calibrated_on[row].picture.path
            note(f"Is this a whole picture of a good part? It is very unlike the others: {odd}")
    probes = [product.calibrated_on[row] for row in (scores.argmin(), scores.argmax())]
    return Trained(product.samples, graphs, product.good + known_defects, probes, {"base": rules["main"].base})


def _freeze(product: Product, path: GraphName, rule: Rule, known_defects: list[Part], options: Options) -> FrozenGraph:
    graph = Graph()
    onnx = graph.serialise(rule.freeze(graph, product.freeze_maps(graph, path), product.encoder.grid))
    checked = product.calibrated_on[:PARITY_PARTS] + known_defects
    frozen = np.array(
        [outputs["score"].item() for outputs in product.samples.map(Session(onnx), checked, "Checking the graph")]
    )

    good, rate = rule.score(product.held_out[path]), options.false_reject
    stray = thresholds.strays(picture_scores(product.held_out[path][rule.base], rule.top))
    usual = good[~stray]
    threshold = thresholds.catching(frozen[len(checked) - len(known_defects) :], usual, rate)
    how = f"{rate:.2%} false rejects among good parts that the model was not fitted on"
    if stray.any():
        how += f", less {stray.sum()} that scored far above the rest"
    if threshold < thresholds.for_false_reject(usual, rate):
        how += ", then lowered to catch reviewed defects"
    require_parity(frozen, rule.score(product.maps(path, checked)), PARITY_TOLERANCE)
    peaks = rule.fuse(product.held_out[path]).max(1)[~stray]
    return FrozenGraph(onnx, thresholds.calibration(threshold, how, good, peaks))
