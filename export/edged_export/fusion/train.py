"""Trains fusion for one product or several, in five steps.

1. `fit_product` encodes the good parts, fits the branches, and maps each part with branches that never saw it.
2. `fit_rules` scales those maps, so that the rule can join them into one.
3. `Scorer.fit` teaches it the defects, if there are any.
4. `_freeze` makes all that into one graph, and checks the graph against the steps.
5. `_freeze` then sets the threshold, from the scores of the maps of step 1.
"""

from collections.abc import Sequence

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from edged.model.manifest import GraphName
from edged.model.moving import GoodScores
from edged.model.session import Session
from edged.model.thresholds import Aim
from edged.model.view import View
from edged_export import thresholds
from edged_export.data.survey import PartPicture
from edged_export.data.unfit import name_suspects
from edged_export.freezing.graph import Graph
from edged_export.freezing.model_file import FrozenGraph, Trained, require_parity
from edged_export.fusion.bounded_rule import BoundedRule, confidences, picture_scores, top_count
from edged_export.fusion.presets import Preset, choose_preset
from edged_export.fusion.product import Product, fit_product
from edged_export.fusion.rule import Rule, scores
from edged_export.fusion.scorer import Scorer
from edged_export.fusion.selection import Selection
from edged_export.fusion.strongest_rule import StrongestRule
from edged_export.fusion.teaching.defects import Defects
from edged_export.fusion.teaching.record import record_of_teaching
from edged_export.kinds import kinds_of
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
        finish(product, own_rules, selection.defects, options)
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


def finish(product: Product, rules: dict[GraphName, Rule], to_teach: list[PartPicture], options: Options) -> Trained:
    if any(part.whole for part in to_teach):
        to_teach = _worst_pockets(product, rules["main"], to_teach)
    preset, defects = choose_preset(options), Defects.encode(to_teach, product.samples.view, product.encoder)
    defect_parts = defects.parts if defects else []
    kinds = kinds_of(defect_parts)
    aim, graphs, record = Aim(options.false_reject, preset.tail_heaviness), {}, {}
    for path, rule in rules.items():
        with threadpool_limits(1):  # sums round differently on more threads
            scorer = Scorer.fit(product, path, rule, defects, kinds, aim, learns=preset.learns)
        graphs[path] = _freeze(scorer, defect_parts, aim)
        if path == "main" and defects:
            record = record_of_teaching(scorer, defects, graphs[path].calibration, aim)
    if passed_over := {part.source.digest for part in set(to_teach) - set(defect_parts)}:
        record["passed_over"] = sorted(passed_over)
    name_suspects(product.suspects)
    product.samples.forget(product.suspects)
    good = scores(rules["main"], product.held_out["main"])
    probes = [product.mapped[np.flatnonzero(product.calibrating)[row]] for row in (good.argmin(), good.argmax())]
    return Trained(product.samples, graphs, product.good + defect_parts, probes, record, preset.weights, kinds)


def _worst_pockets(product: Product, rule: Rule, pockets: list[PartPicture]) -> list[PartPicture]:
    graph = Graph()
    maps = product.freeze_maps(graph, "main", product.freeze_features(graph, "main"))
    session = Session(graph.serialise(rule.freeze(graph, maps)))
    usable = [part for part in pockets if part.has_geometry or not product.encoder.spec.geometry]
    return product.samples.worst_pockets(usable, lambda sample: session(sample)["score"].item())


def _freeze(scorer: Scorer, defects: list[PartPicture], aim: Aim) -> FrozenGraph:
    product, onnx = scorer.product, scorer.freeze()
    reviewed = [part for part in defects if part.picture.split == "reviewed"]
    checked = product.mapped[:PARITY_PARTS] + defects[:PARITY_PARTS] + reviewed
    frozen = np.array(
        [one["score"].item() for one in product.samples.map(Session(onnx), checked, "Checking the graph")]
    )
    require_parity(frozen, scorer.scores(product.encode(checked)), PARITY_TOLERANCE)

    good, peaks = scorer.calibration_scores()
    threshold = thresholds.catching(frozen[len(checked) - len(reviewed) :], good, aim)
    how = f"{aim.rate:.2%} false rejects among good parts that the model was not fitted on"
    if product.suspects:
        how += f", less {len(product.suspects)} that scored far above the rest"
    if threshold < aim.threshold(good):
        how += ", then lowered to catch reviewed defects"
    flaw_score = threshold + FLAW_MARGIN * (threshold - float(np.median(good)))
    calibration = thresholds.calibration(threshold, how, good, peaks, flaw_score)
    return FrozenGraph(onnx, calibration, GoodScores(scores=good.tolist(), by="tail", heaviness=aim.heaviness))
