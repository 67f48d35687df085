"""Where to draw the line. A part fails when its score is above the threshold."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics import f1_score

from edged.arrays import Array
from edged.model.manifest import Calibration

# Known defects may lower the threshold until false rejects are this many times the rate asked for.
KNOWN_DEFECT_ALLOWANCE = 5
# The tail is fitted to the scores between these quantiles. The few above them would make it unsteady.
TAIL_FROM, TAIL_TO = 0.3, 0.95
# A tail fitted on n parts is uncertain, so the threshold lies further out by this over n.
SMALL_SAMPLE_MARGIN = 2
# Real scores thin out more slowly than a Gumbel tail. This factor keeps the rate true on nine public sets.
HEAVIER_TAIL = 1.12
# Whatever the tail says, no more of the held-out parts may fail than the rate plus this.
MAX_EXCESS = 0.03


@dataclass(frozen=True)
class Tail:
    """A Gumbel distribution, which is what the worst of a picture's many patches tends to follow."""

    good: Array
    location: float
    scale: float

    @classmethod
    def fit(cls, good: Array, up_to: float = TAIL_TO) -> Self:
        """`good` holds the scores of good parts that the model was not fitted on."""
        ranked, shares = np.sort(good).astype(np.float64), np.arange(1, len(good) + 1) / (len(good) + 1)
        inside = (shares >= TAIL_FROM) & (shares <= up_to)
        if inside.sum() < 2:
            return cls(good, float(ranked[-1]), 0)
        scale, location = np.polyfit(_gumbel(1 - shares[inside]), ranked[inside], 1)
        return cls(good, float(location), max(float(scale), 0))

    def score_with(self, chance: float) -> float:
        """The score that a new good part exceeds with this chance."""
        return self.location + self.scale * float(_gumbel(chance)) * (1 + SMALL_SAMPLE_MARGIN / len(self.good))

    def threshold(self, rate: float) -> float:
        # n parts say little about rates far under 1 / (n + 1), so the aim goes no lower than half that.
        aim = max(rate, 0.5 / (len(self.good) + 1))
        fitted = self.location + HEAVIER_TAIL * (self.score_with(aim) - self.location)
        # Where the scores end sooner than the tail says, there is no need to go far past the worst of them.
        fitted = min(fitted, max(float(self.good.max()), self.score_with(min(2 * aim, 0.5))))
        return max(fitted, for_false_reject(self.good, rate + MAX_EXCESS)) if len(self.good) >= 50 else fitted


def _gumbel(chance: Array | float) -> Array:
    return np.asarray(-np.log(-np.log1p(-np.asarray(chance))))


def for_false_reject(good: Array, rate: float) -> float:
    """The lowest score that a new good part exceeds with probability `rate` at most.

    A new part is equally likely to fall in any of the n + 1 gaps among n held-out scores, so they
    support no rate under 1 / (n + 1). Asked for less, this gives their maximum.
    """
    rank = math.ceil((len(good) + 1) * (1 - rate) - 1e-9)
    return float(np.sort(good)[min(max(rank, 1), len(good)) - 1])


def for_best_f1(scores: Array, defective: Array) -> float:
    """The stacker paper's rule: the best F1 among score quantiles, or on a grid where scores bunch up.

    The quantiles assume 10 to 40% defects, so any other mix gets the grid too.
    """
    candidates = np.unique(np.quantile(scores, np.arange(60, 91) / 100))
    if len(candidates) < 5 or np.ptp(candidates) < 0.01 or not 0.1 <= defective.mean() <= 0.4:
        candidates = np.linspace(0, 1, 101)
    f1 = np.array([f1_score(defective, scores > at, zero_division=0) for at in candidates])
    best = candidates[f1 == f1.max()]
    return float(best[len(best) // 2])


def catching(known_defects: Array, tail: Tail, rate: float) -> float:
    """The tail's threshold, lowered to catch each known defect that costs few enough good parts."""
    threshold, floor = tail.threshold(rate), tail.threshold(min(0.5, rate * KNOWN_DEFECT_ALLOWANCE))
    missed = known_defects[(known_defects > floor) & (known_defects <= threshold)]
    if not len(missed):
        return threshold
    return float(missed.min() + tail.good[tail.good < missed.min()].max(initial=floor)) / 2


def median_and_spread(scores: Array) -> tuple[float, float]:
    """The spread is the standard deviation for normal scores, and one odd part does not move it."""
    low, median, high = np.quantile(scores, [0.16, 0.5, 0.84])
    return float(median), float(high - low) / 2


def calibration(threshold: float, rule: str, good: Array, map_peaks: Array | None, flaw_score: float) -> Calibration:
    """`good` and `map_peaks` are the scores and map maxima of held-out good parts."""
    median, spread = median_and_spread(good)
    return Calibration(
        threshold=threshold,
        rule=rule,
        flaw_score=flaw_score,
        map_threshold=None if map_peaks is None else float(np.quantile(map_peaks, 0.99)),
        good_parts=len(good),
        good_median=median,
        good_spread=spread,
        supported_false_reject=(int((good > threshold).sum()) + 1) / (len(good) + 1),
    )
