"""Trains the stacker: features, search, stacking, freezing and the parity check."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.inspector import BRANCH
from edged.model.kinds import KINDS, likeliest_kind
from edged.model.moving import GoodScores
from edged.model.session import Session
from edged.model.view import View
from edged_export import thresholds
from edged_export.data.layouts import STACKER_MIN_DEFECTIVE, STACKER_MIN_GOOD
from edged_export.data.samples import Samples, stack_outputs
from edged_export.data.screening import Screening
from edged_export.data.survey import PartPicture
from edged_export.data.unfit import name_suspects
from edged_export.freezing.graph import Graph
from edged_export.freezing.model_file import FrozenGraph, Trained, require_parity
from edged_export.options import Options
from edged_export.stacker.features import BRANCHES, freeze_features
from edged_export.stacker.fitted import FittedStacker
from edged_export.stacker.naming import Naming
from edged_export.stacker.presets import PRESETS, Preset
from edged_export.stacker.search import NOVELTY, Folds, Search, Table
from edged_export.stacker.stacking import Stack, stack_by_cross_validation, stack_by_validation

FOLDS = frozenset(range(5))
PAPER_TRAIN, PAPER_VALIDATION, PAPER_TEST = frozenset({0, 1, 2}), 3, 4
PARITY_TOLERANCE = 1e-4
# Above every probability that the graph can give.
FLAW_SCORE = 1.0


def train(products: Sequence[Sequence[PartPicture]], view: View, screening: Screening, options: Options) -> Trained:
    """Several products are pooled into one model."""
    return fit(products, view, screening, options)[0]


def fit(
    products: Sequence[Sequence[PartPicture]], view: View, screening: Screening, options: Options
) -> tuple[Trained, FittedStacker]:
    preset = PRESETS[options.preset]
    products = [sorted(one, key=lambda part: part.digest) for one in products]  # so that file names change nothing
    parts = [part for product in products for part in product]
    for product in products:
        require_enough(sum(not p.defective for p in product), sum(p.defective for p in parts))
    samples = Samples(view)
    table, suspects = _tabulate(products, samples, preset, options.seed), []
    if preset.novelty:
        with threadpool_limits(1):
            is_misfiled = table.misfiled(FOLDS)
        suspects = [part for part, left_out in zip(parts, is_misfiled, strict=True) if left_out]
        parts = [part for part, left_out in zip(parts, is_misfiled, strict=True) if not left_out]
        table = table.of_rows(~is_misfiled)
        name_suspects(suspects)
        samples.forget(suspects)
    train_folds = FOLDS if preset.cross_validated else PAPER_TRAIN
    sizes = (3, 4) if preset.cross_validated else (2, 3)
    training_sets = [frozenset(folds) for size in sizes for folds in combinations(sorted(train_folds), size)]
    search = Search(table, training_sets, preset.trees, options.seed)

    with threadpool_limits(1):
        if preset.cross_validated:
            choose = partial(stack_by_cross_validation, search, rate=options.false_reject, seed=options.seed)
            stack, good = choose(FOLDS)
            tests = [(choose(FOLDS - {fold})[0], FOLDS - {fold}, fold) for fold in sorted(FOLDS)]
            rule = f"{options.false_reject:.2%} false rejects among cross-fitted good parts"
            peaks = np.exp(search.out_of_fold(NOVELTY, FOLDS)[~table.defective, 0])
        else:
            stack, good = stack_by_validation(search, PAPER_TRAIN, PAPER_VALIDATION, options.seed)
            tests = [(stack, PAPER_TRAIN, PAPER_TEST)]
            rule, peaks = "the best F1 on the validation share", None
        fitted = FittedStacker.fit(stack, table, train_folds, preset.trees, options.seed)
        used = [part for part, fold in zip(parts, table.fold, strict=True) if fold in train_folds | {PAPER_VALIDATION}]
        naming, kinds, held_out_kinds = Naming.fit(used, samples, preset, fitted.novelty)

    onnx = fitted.freeze(samples.view.spec, preset, naming)
    outputs = list(samples.map(Session(onnx), parts, "Checking the graph"))
    frozen = _check_parity(fitted, table, outputs)
    # The graph's own name is a fair one for a part that the namer did not see.
    named = {
        part.digest: likeliest_kind(one[KINDS], kinds) if kinds else None
        for part, one in zip(parts, outputs, strict=True)
    } | held_out_kinds
    calibration = thresholds.calibration(stack.threshold, rule, good, peaks, FLAW_SCORE)
    sources = {part.digest: part.source.digest for part in parts}
    held_out = [
        row | {"kind": named[row["digest"]], "digest": sources[row["digest"]]}
        for row in _held_out(search, tests, parts, screening)
    ]
    trained = Trained(
        samples,
        {"main": FrozenGraph(onnx, calibration, GoodScores(scores=good.tolist(), by="rank"))},
        used=suspects + used,
        probes=[parts[frozen.argmin()], parts[frozen.argmax()]],
        record={"held_out": held_out, "stacking": _describe(stack)},
        kinds=kinds,
    )
    return trained, fitted


def require_enough(good: int, defective: int) -> None:
    if good < STACKER_MIN_GOOD or defective < STACKER_MIN_DEFECTIVE:
        raise BadInput(
            f"the stacker needs at least {STACKER_MIN_GOOD} good and {STACKER_MIN_DEFECTIVE} defective pictures, "
            f"all different; found {good} good and {defective} defective. --method fusion needs no defects"
        )


def _check_parity(fitted: FittedStacker, table: Table, outputs: list[dict[str, Array]]) -> Array:
    """Level by level, since a boosted meta-learner turns a rounding error beside a split into a jump."""
    stack, raw = fitted.stack, fitted.raw_scores(table.features)
    inputs = np.array([[one[BRANCH + name].item() for name in stack.input_names] for one in outputs], np.float32)
    scores = np.array([one["score"].item() for one in outputs])
    require_parity(inputs.ravel(), stack.meta_inputs(raw).ravel(), PARITY_TOLERANCE)
    require_parity(scores, stack.score(raw, inputs), PARITY_TOLERANCE)
    return scores


def _tabulate(products: Sequence[Sequence[PartPicture]], samples: Samples, preset: Preset, seed: int) -> Table:
    """Features come from the nodes that will ship."""
    parts = [part for product in products for part in product]
    graph = Graph()
    values = freeze_features(graph, samples.view.spec, preset)
    wanted = [*BRANCHES, "cells"] if preset.novelty else BRANCHES
    session = Session(graph.serialise({name: values[name] for name in wanted}))
    features = stack_outputs(samples.map(session, parts, "Scattering"), len(parts))
    features |= {branch: features[branch][:, 0] for branch in BRANCHES}
    defective = np.array([part.defective for part in parts])
    product = np.repeat(np.arange(len(products)), [len(one) for one in products])
    # Dealing out in order of label, product and kind stratifies by all three.
    luck = np.random.default_rng(seed).random(len(parts))
    order = np.lexsort((luck, np.array([part.picture.kind for part in parts]), product, defective))
    return Table(features, defective, product, np.argsort(order) % len(FOLDS))


def _held_out(
    search: Search, tests: list[tuple[Stack, Folds, int]], parts: Sequence[PartPicture], screening: Screening
) -> list[dict[str, Any]]:
    """For each test part, what a stacker that never saw it made of it, learner by learner."""
    rows = []
    for stack, trained_on, fold in tests:
        raw = partial(search.scores, trained_on=trained_on, fold=fold)
        learners = {candidate.name: platt(raw(candidate)) for candidate, platt in stack.calibrations.items()}
        if stack.novelty:
            learners["novelty"] = stack.novelty(raw(NOVELTY)[:, 0])
        learners |= {f"meta/{meta}": stack.probability(meta, stack.meta_inputs(raw)) for meta in stack.metas}
        for at, (row, score) in enumerate(zip(search.table.rows([fold]), stack.score(raw), strict=True)):
            if parts[row].digest in screening.flaws:
                score = FLAW_SCORE
            rows.append(
                {
                    "digest": parts[row].digest,
                    "defective": parts[row].defective,
                    "score": float(score),
                    "rejected": bool(score > stack.threshold),
                    "learners": {name: round(float(values[at]), 6) for name, values in learners.items()},
                }
            )
    return rows


def _describe(stack: Stack) -> dict[str, Any]:
    weights = {}
    for name, meta in stack.metas.items():
        raw = meta.coef_[0] if isinstance(meta, LogisticRegression) else meta.feature_importances_
        weights[name] = (raw / max(float(np.abs(raw).sum()), 1e-12)).tolist()
    settings = {candidate.name: candidate.settings for candidate in stack.calibrations}
    return {"inputs": stack.input_names, "meta": stack.meta, "weights": weights, "settings": settings}
