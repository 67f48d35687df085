"""Chooses how much the filters count, by what they do to good parts and defects that they were not fitted on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from edged.arrays import Array
from edged.model.thresholds import Aim
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.features import Features, of_rows
from edged_export.fusion.rule import Scale
from edged_export.fusion.strongest_rule import scale_of_peaks
from edged_export.fusion.teaching.filters import Filters, GoodPatches
from edged_export.fusion.teaching.lesson import Lesson

GOOD_FOLDS, DEFECT_FOLDS = 4, 10
# A response counts from this many spreads above the usual peak of good parts, plus the second over their number.
# Most good parts then keep their score, so the threshold hardly rises and untaught kinds are caught as before.
MARGIN, MARGIN_FOR_FEW = 1.0, 12
# The weights to choose from, and a bonus for each, in defects caught. A few defects say little against the usual 1.
WEIGHTS = (0.0, 0.5, 1.0, 2.0)
BONUSES = (0.0, 1.0, 1.6, 1.0)
# A defect counts as half caught at the threshold, and as nearly caught this many spreads above it.
SOFTNESS = 0.5
# Each spread by which the threshold rises costs about this share of the defects of untaught kinds.
COST_OF_A_SPREAD, FEWEST_AT_STAKE = 0.03, 10
# One more good part in a hundred rejected is as bad as this many more defects in a hundred missed.
COST_OF_FALSE_REJECTS = 8


@dataclass(frozen=True)
class Validation:
    """The maps at each weight, [weights, parts, patches], from filters that had not seen the part."""

    lesson: Lesson
    """With the filters of all the defects, and no weight yet."""
    good: Array
    defects: Array
    thresholds: Array
    false_rejects: Array
    """The share of the calibrating parts that is over each threshold."""

    @classmethod
    def run(cls, good: Features, defects: Features, calibrating: Array, on_part: Array, aim: Aim) -> Self:
        """`calibrating` marks those of `good` that set the threshold."""
        good_folds = np.arange(len(calibrating)) % GOOD_FOLDS
        defect_folds = np.arange(len(defects["heat"])) % DEFECT_FOLDS
        whole = GoodPatches.fit(good, on_part)
        responses = np.zeros_like(good["heat"])
        for fold in np.unique(good_folds):
            background = GoodPatches.fit(of_rows(good, good_folds != fold), on_part)
            responses[good_folds == fold] = _responses(background, defects, of_rows(good, good_folds == fold))
        usual = scale_of_peaks(responses[calibrating])
        scale = Scale(usual.centre + (MARGIN + MARGIN_FOR_FEW / int(calibrating.sum())) * usual.spread, usual.spread)
        defect_responses = np.zeros_like(defects["heat"])
        for fold in np.unique(defect_folds) if len(defect_folds) > 1 else ():
            taught, tested = of_rows(defects, defect_folds != fold), of_rows(defects, defect_folds == fold)
            defect_responses[defect_folds == fold] = _responses(whole, taught, tested)
        lesson = Lesson(whole.residuals, Scale(), Filters.fit(whole, defects), scale)
        good_maps = _at_each_weight(lesson, good["heat"], responses)
        good_scores = good_maps[:, calibrating].max(2)
        thresholds = np.array([aim.threshold(scores) for scores in good_scores])
        false_rejects = expit((good_scores - thresholds[:, None]) / SOFTNESS).mean(1)
        defect_maps = _at_each_weight(lesson, defects["heat"], defect_responses)
        return cls(lesson, good_maps, defect_maps, thresholds, false_rejects)

    def best(self, *, without: int | None = None) -> int:
        """The index of the best weight. One defect may be left out of the choice."""
        scores = np.delete(self.defects.max(2), [] if without is None else without, axis=1)
        caught = expit((scores - self.thresholds[:, None]) / SOFTNESS).sum(1)
        share_lost = COST_OF_A_SPREAD * self.thresholds + COST_OF_FALSE_REJECTS * self.false_rejects
        cost = share_lost * max(scores.shape[1], FEWEST_AT_STAKE)
        return int(np.argmax(caught - cost + np.array(BONUSES)))

    def chosen(self) -> Lesson:
        return replace(self.lesson, weight=WEIGHTS[self.best()])

    def held_out_defects(self) -> Array:
        """Each defect's map at the weight that the others would choose, moved to suit the chosen one's threshold."""
        choices = [self.best(without=at) for at in range(self.defects.shape[1])]
        shifts = self.thresholds[self.best()] - self.thresholds[choices]
        return np.asarray(self.defects[choices, np.arange(len(choices))] + shifts[:, None], np.float32)


def _responses(background: GoodPatches, taught: Features, tested: Features) -> Array:
    filters = Filters.fit(background, taught)

    def nodes(graph: Graph, part: dict[str, str]) -> dict[str, str]:
        residuals = background.residuals.freeze(graph, part["rows"])
        return {"response": filters.freeze(graph, residuals, part.get("visible"))}

    return run_nodes(nodes, tested)["response"]


def _at_each_weight(lesson: Lesson, heat: Array, responses: Array) -> Array:
    def nodes(graph: Graph, part: dict[str, str]) -> dict[str, str]:
        lessons = (replace(lesson, weight=weight) for weight in WEIGHTS)
        return {str(one.weight): one.freeze_raised(graph, part["heat"], part["response"]) for one in lessons}

    maps = run_nodes(nodes, {"heat": heat, "response": responses})
    return np.stack([maps[str(weight)] for weight in WEIGHTS])
