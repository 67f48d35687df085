"""Every choice that the stacker makes, from out-of-fold scores: settings, learners, meta-learner, threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from edged.arrays import Array
from edged.model.thresholds import for_false_reject
from edged_export import thresholds
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.stacker.features import BRANCHES
from edged_export.stacker.learners import (
    BASE_GRIDS,
    META_LEARNERS,
    Estimator,
    Platt,
    fit_learner,
    raw_score,
    sigmoid,
)
from edged_export.stacker.search import NOVELTY, Candidate, Folds, Learner, Search, grid

LEARNERS_PER_BRANCH = 2
META_TREES, JITTER = 40, 2e-3
# On scarce data, a boosted meta-learner that leads by less than this AUROC has probably been lucky.
META_MARGIN = 0.01
# A part this many times as novel as the oddest good part fails, whatever the learners say.
NOVELTY_MARGIN = 1.25
# Probabilities stop short of 0 and 1, which leaves room to fail a novel part above any threshold.
PROBABILITY_LIMIT = 1 - 1e-4

RawScores = Callable[[Learner], Array]


@dataclass(frozen=True)
class Stack:
    calibrations: dict[Candidate, Platt]
    """The best settings of each of the ten base learners."""
    chosen: list[Candidate]
    novelty: Platt | None
    novelty_limits: Array | None
    metas: dict[str, Estimator]
    meta: str = "logistic_regression"
    threshold: float = 0.5

    @property
    def input_names(self) -> list[str]:
        names = [candidate.name for candidate in self.chosen]
        return [*names, NOVELTY] if self.novelty else names

    def meta_inputs(self, raw: RawScores) -> Array:
        columns = [self.calibrations[candidate](raw(candidate)) for candidate in self.chosen]
        if self.novelty:
            columns.append(self.novelty(raw(NOVELTY)[:, 0]))
        return np.stack(columns, axis=1).astype(np.float32)

    def probability(self, meta: str, inputs: Array) -> Array:
        return sigmoid(raw_score(self.metas[meta], inputs)) * PROBABILITY_LIMIT

    def score(self, raw: RawScores, inputs: Array | None = None) -> Array:
        """`inputs` stand in for the meta-learner's own, if given."""
        probability = self.probability(self.meta, self.meta_inputs(raw) if inputs is None else inputs)
        if self.novelty_limits is None:
            return probability
        rows = {"probability": probability[:, None], "novelty": raw(NOVELTY)}
        scores = run_nodes(lambda graph, ports: {"score": self.freeze_score(graph, **ports)}, rows)["score"]
        return scores.ravel().astype(np.float64)

    def freeze_score(self, graph: Graph, probability: str, novelty: str) -> str:
        """A part that is too novel scores above the threshold, and the higher the more novel it is."""
        assert self.novelty_limits is not None
        excess = graph("ReduceMax", graph("Sub", novelty, self.novelty_limits))
        room = graph("Mul", graph("Exp", graph("Neg", excess)), (1 - self.threshold) * PROBABILITY_LIMIT)
        raised = graph("Max", probability, graph("Sub", 1.0, room))
        return graph("Where", graph("Greater", excess, 0.0), raised, probability)


def stack_by_validation(search: Search, train: Folds, validation: int, seed: int) -> tuple[Stack, Array]:
    """The paper's procedure. Also returns the scores of the validation fold's good parts."""
    defective = search.table.defective[search.table.fold == validation]

    def raw(candidate: Learner) -> Array:
        return search.scores(candidate, train, validation)

    stack = _fit_stack(search, train, raw, defective, seed)
    scores = {meta: stack.probability(meta, stack.meta_inputs(raw)) for meta in META_LEARNERS}
    cuts = {meta: thresholds.for_best_f1(scores[meta], defective) for meta in scores}
    meta = max(scores, key=lambda meta: f1_score(defective, scores[meta] > cuts[meta]))
    return replace(stack, meta=meta, threshold=cuts[meta]), scores[meta][~defective]


def stack_by_cross_validation(search: Search, train: Folds, rate: float, seed: int) -> tuple[Stack, Array]:
    """Also returns the cross-fitted scores of the good parts, which set the threshold."""
    rows = search.table.rows(train)
    defective, fold = search.table.defective[rows], search.table.fold[rows]

    def raw(candidate: Learner) -> Array:
        return search.out_of_fold(candidate, train)

    stack = _fit_stack(search, train, raw, defective, seed)
    inputs = stack.meta_inputs(raw)
    scores = {meta: np.empty(len(rows)) for meta in META_LEARNERS}
    for held_out in (fold == one for one in train):
        others = replace(stack, metas=_fit_metas(inputs[~held_out], defective[~held_out], seed))
        for meta in scores:
            scores[meta][held_out] = others.probability(meta, inputs[held_out])
    merits = {meta: roc_auc_score(defective, own) for meta, own in scores.items()}
    merits[stack.meta] += META_MARGIN
    meta = max(merits, key=merits.__getitem__)
    good = scores[meta][~defective]
    return replace(stack, meta=meta, threshold=for_false_reject(good, rate)), good


def _fit_stack(search: Search, train: Folds, ranking: RawScores, ranking_labels: Array, seed: int) -> Stack:
    """Tunes, calibrates and stacks on `train`, out of fold. `ranking` picks the best of each branch."""
    defective = search.table.defective[search.table.rows(train)]

    def raw(candidate: Learner) -> Array:
        return search.out_of_fold(candidate, train)

    def merit(candidate: Candidate) -> tuple[float, float]:
        probability = calibrations[candidate](ranking(candidate))
        return f1_score(ranking_labels, probability > 0.5), average_precision_score(ranking_labels, probability)

    tuned = [
        max(grid(branch, kind), key=lambda candidate: average_precision_score(defective, raw(candidate)))
        for branch in BRANCHES
        for kind in BASE_GRIDS
    ]
    calibrations = {candidate: Platt.fit(raw(candidate), defective) for candidate in tuned}
    ranked = sorted(tuned, key=merit, reverse=True)
    chosen: list[Candidate] = []
    for branch in BRANCHES:
        chosen += [candidate for candidate in ranked if candidate.branch == branch][:LEARNERS_PER_BRANCH]
    stack = Stack(calibrations, chosen, None, None, {})
    if "cells" in search.table.features:
        limits = np.quantile(raw(NOVELTY)[~defective], 0.995, axis=0, method="higher") + np.log(NOVELTY_MARGIN)
        stack = replace(stack, novelty=Platt.fit(raw(NOVELTY)[:, 0], defective), novelty_limits=limits)
    return replace(stack, metas=_fit_metas(stack.meta_inputs(raw), defective, seed))


def _fit_metas(inputs: Array, defective: Array, seed: int) -> dict[str, Estimator]:
    # A forest gives the same few values again and again, and XGBoost splits exactly on values that it has
    # seen. Without this jitter, the last bit of the graph's arithmetic would decide such parts.
    inputs = inputs + np.random.default_rng(seed).uniform(-JITTER, JITTER, inputs.shape).astype(np.float32)
    return {
        kind: fit_learner(kind, settings, inputs, defective, META_TREES, seed)
        for kind, settings in META_LEARNERS.items()
    }
