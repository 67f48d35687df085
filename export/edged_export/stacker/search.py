"""Fits every candidate learner on sets of folds, and keeps its scores for the other folds.

Nested cross-validation asks for the same training sets over and over (leaving out folds 1 then 2 is
leaving out 2 then 1), so each set is fitted once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Final, Literal, Self

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from edged.arrays import Array
from edged_export.misfiled import find_misfiled
from edged_export.progress import progress
from edged_export.stacker.features import BRANCHES, Scaling
from edged_export.stacker.learners import BASE_GRIDS, Estimator, fit_learner, raw_score
from edged_export.stacker.novelty import Novelty

Folds = frozenset[int]


@dataclass(frozen=True)
class Table:
    """A row a part."""

    features: dict[str, Array]
    """By branch, and `cells` for the novelty learner."""
    defective: Array
    product: Array
    fold: Array

    def rows(self, folds: Iterable[int]) -> Array:
        return np.flatnonzero(np.isin(self.fold, list(folds)))

    def of_rows(self, rows: Array) -> Self:
        features = {name: values[rows] for name, values in self.features.items()}
        return type(self)(features, self.defective[rows], self.product[rows], self.fold[rows])

    def misfiled(self, folds: Folds) -> Array:
        """For each row: is it filed as good, and far from its product's good parts in the other folds?"""
        found = np.zeros(len(self.fold), bool)
        for product in np.unique(self.product):
            rows = np.flatnonzero(~self.defective & (self.product == product))
            found[rows[find_misfiled(partial(self._distances, rows, folds), len(rows))]] = True
        return found

    def _distances(self, rows: Array, folds: Folds, left_out: Array) -> Array:
        cells, trusted, distances = self.features["cells"], np.delete(rows, left_out), np.zeros(len(rows))
        for fold in folds:
            if (own := self.fold[rows] == fold).any():
                novelty = Novelty.fit(cells, trusted[self.fold[trusted] != fold], self.product)
                distances[own] = novelty(cells[rows[own]])[:, 0]
        return distances

    def novelty(self, folds: Folds) -> Novelty:
        rows = self.rows(folds)
        return Novelty.fit(self.features["cells"], rows[~self.defective[rows]], self.product)


@dataclass(frozen=True)
class Candidate:
    branch: str
    kind: str
    index: int
    """Into the kind's grid."""

    @property
    def name(self) -> str:
        return f"{self.branch}/{self.kind}"

    @property
    def settings(self) -> dict[str, float]:
        return BASE_GRIDS[self.kind][self.index]

    def fit(self, rows: Array, defective: Array, trees: int, seed: int) -> Estimator:
        return fit_learner(self.kind, self.settings, rows, defective, trees, seed)


NOVELTY: Final = "novelty"
"""The one learner that is no candidate: it is fitted on good parts alone, and has no settings to search."""
Learner = Candidate | Literal["novelty"]


def grid(branch: str, kind: str) -> list[Candidate]:
    return [Candidate(branch, kind, index) for index in range(len(BASE_GRIDS[kind]))]


class Search:
    def __init__(self, table: Table, training_sets: list[Folds], trees: int, seed: int) -> None:
        self.table = table
        jobs = [(folds, branch) for folds in training_sets for branch in BRANCHES]
        results = Parallel(return_as="generator")(
            delayed(_score_branch)(branch, table.features[branch], table.defective, table.rows(folds), trees, seed)
            for folds, branch in jobs
        )
        self._scores: dict[Folds, dict[Learner, Array]] = {folds: {} for folds in training_sets}
        for (folds, _), scores in zip(jobs, progress(results, "Searching learners", len(jobs)), strict=True):
            self._scores[folds].update(scores.items())
        if "cells" in table.features:
            for folds in training_sets:
                self._scores[folds][NOVELTY] = self._score_novelty(folds)

    def scores(self, candidate: Learner, trained_on: Folds, fold: int) -> Array:
        """Raw scores of one fold's rows."""
        assert fold not in trained_on
        return np.asarray(self._scores[trained_on][candidate][self.table.fold == fold])

    def out_of_fold(self, candidate: Learner, folds: Folds) -> Array:
        """For `table.rows(folds)`: each row's score from a fit on the other folds among them."""
        fold_of_row = self.table.fold[self.table.rows(folds)]
        parts = [self.scores(candidate, folds - {fold}, fold) for fold in sorted(folds)]
        return np.asarray(np.concatenate(parts)[np.argsort(np.argsort(fold_of_row, kind="stable"))])

    def _score_novelty(self, folds: Folds) -> Array:
        table, novelty = self.table, self.table.novelty(folds)
        scores = np.full((len(table.fold), 2), np.nan)
        for fold in set(table.fold.tolist()) - folds:
            scores[table.fold == fold] = novelty(table.features["cells"][table.fold == fold])
        return scores


def _score_branch(
    branch: str, features: Array, defective: Array, train: Array, trees: int, seed: int
) -> dict[Candidate, Array]:
    # One thread, so that the result does not depend on the machine that a job lands on.
    with threadpool_limits(1):
        rows = Scaling.fit(branch, features[train], defective[train], seed)(features)
        others = np.setdiff1d(np.arange(len(rows)), train)
        scores = {}
        for candidate in (one for kind in BASE_GRIDS for one in grid(branch, kind)):
            scores[candidate] = np.full(len(rows), np.nan)
            estimator = candidate.fit(rows[train], defective[train], trees, seed)
            scores[candidate][others] = raw_score(estimator, rows[others])
        return scores
