"""The report's two answers in plain words, at the model's threshold and at each other one that its slider offers."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edged.arrays import Array
from edged.model.intervals import share_interval
from edged.model.thresholds import expected_false_reject
from edged_export.evaluation.evaluate import Evaluation

MAX_THRESHOLDS = 60


@dataclass(frozen=True)
class Answer:
    headline: str
    detail: str


@dataclass(frozen=True)
class Answers:
    threshold: float
    is_current: bool
    scrapped: Answer
    missed: Answer
    command: str
    caught_by_kind: list[str]
    """In the order of the figures' kinds."""
    wrong: Array
    """Marks the rows whose verdict is wrong."""


def answers_by_threshold(evaluation: Evaluation, model: Path, kinds: list[str]) -> list[Answers]:
    """The lowest threshold first."""
    defective, scores, rejected_now = evaluation.columns()
    labels = np.array([row.part.picture.kind for row in evaluation.rows])
    not_inspected = np.array([row.score is None for row in evaluation.rows], bool)
    calibration, tray = np.array(evaluation.good_scores), evaluation.inspector.manifest.tray
    unit = "trays" if tray else "parts"

    def answers_at(threshold: float) -> Answers:
        is_current = threshold == evaluation.threshold
        rejected = rejected_now if is_current else (scores > threshold) | not_inspected
        return Answers(
            threshold,
            is_current,
            _scrapped(rejected[~defective], calibration, threshold, unit),
            _missed(~rejected[defective]),
            "" if is_current else _command(model, threshold),
            [_caught(rejected[labels == kind]) for kind in kinds],
            rejected != defective,
        )

    return [answers_at(threshold) for threshold in _thresholds(evaluation, calibration)]


def _thresholds(evaluation: Evaluation, calibration: Array) -> list[float]:
    """Between the scores, since only there do the answers change. None would scrap most good parts."""
    spec = evaluation.inspector.manifest.graphs[evaluation.graph].calibration
    measured = [row.score for row in evaluation.rows if row.score is not None]
    scores = np.unique([*measured, *calibration])
    scores = scores[(scores >= spec.good_median) & (scores < (spec.flaw_score or np.inf))]
    between = (scores[1:] + scores[:-1]) / 2
    if evaluation.graph != "main" or not len(between):  # `edged threshold --value` sets the main graph's
        return [spec.threshold]
    below, above = between[between < spec.threshold], between[between > spec.threshold]
    picked = [*_spread_over(below[::-1]), *_spread_over(above)]
    # The command has to give what the page shows, so the page uses the rounded value too.
    return sorted({spec.threshold, *(float(f"{value:.5g}") for value in picked)})


def _spread_over(values: Array) -> Array:
    """Every one of the first few, which lie nearest to the threshold, and ever fewer of the rest."""
    if not len(values):
        return values
    return np.asarray(values[np.unique(np.geomspace(1, len(values), MAX_THRESHOLDS // 2).round().astype(int)) - 1])


def _scrapped(rejected: Array, calibration: Array, threshold: float, unit: str) -> Answer:
    """`unit` is what one picture shows. Calibration is always of single parts."""
    if len(rejected):
        count, total = int(rejected.sum()), len(rejected)
        return Answer(
            _headline(count, total, f"good {unit} will be scrapped"),
            f"{_interval(count, total)} It rejected {count} of the {total} good {unit} that it was measured on.",
        )
    if not len(calibration):
        return Answer("How many good parts will be scrapped is unknown", "There were none to measure on.")
    return Answer(
        f"About {_in_1000(expected_false_reject(calibration, threshold))} in 1,000 good parts will be scrapped",
        f"{_interval(int((calibration > threshold).sum()), len(calibration))} This is an estimate from the "
        f"{len(calibration)} parts that set the threshold. To measure it, evaluate the model on other good parts.",
    )


def _missed(passed: Array) -> Answer:
    if not len(passed):
        return Answer("How many defects will be missed is unknown", "There were none to measure on.")
    count, total = int(passed.sum()), len(passed)
    return Answer(
        _headline(count, total, "defects will be missed"),
        f"{_interval(count, total)} It passed {count} of the {total} defects that it was measured on.",
    )


def _headline(count: int, total: int, what: str) -> str:
    """No mistake among a few parts does not promise none among many."""
    if count == 0:
        return f"At most {_in_1000(share_interval(0, total)[1])} in 1,000 {what}"
    return f"About {_in_1000(count / total)} in 1,000 {what}"


def _interval(count: int, total: int) -> str:
    low, high = share_interval(count, total)
    return f"With 95% confidence, between {low:.1%} and {high:.1%}."


def _caught(rejected: Array) -> str:
    low, high = share_interval(int(rejected.sum()), len(rejected))
    return f"{rejected.sum()} of {len(rejected)} ({low:.0%} to {high:.0%})"


def _in_1000(share: float) -> str:
    return f"{1000 * share:,.0f}" if share >= 0.001 else f"{1000 * share:.1g}"


def _command(model: Path, threshold: float) -> str:
    old, new = (str(path) for path in (model, model.with_stem(f"{model.stem}-new")))
    old, new = (f"./{name}" if name.startswith("-") else name for name in (old, new))
    return shlex.join(["edged", "threshold", old, "--value", f"{threshold:g}", "-o", new])
