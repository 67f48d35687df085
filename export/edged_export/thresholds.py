"""What training adds to the runtime's threshold rules: the paper's, known defects, and the record of it all."""

import numpy as np
from sklearn.metrics import f1_score

from edged.arrays import Array
from edged.model.manifest import Calibration
from edged.model.thresholds import Aim, expected_false_reject

# Known defects may lower the threshold until false rejects are this many times the rate asked for.
KNOWN_DEFECT_ALLOWANCE = 5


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


def catching(known_defects: Array, good: Array, aim: Aim) -> float:
    """The threshold for `aim`, lowered to catch each known defect that costs few enough good parts."""
    threshold, floor = (
        aim.threshold(good),
        aim._replace(rate=min(0.5, aim.rate * KNOWN_DEFECT_ALLOWANCE)).threshold(good),
    )
    missed = known_defects[(known_defects > floor) & (known_defects <= threshold)]
    if not len(missed):
        return threshold
    return float(missed.min() + good[good < missed.min()].max(initial=floor)) / 2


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
        supported_false_reject=expected_false_reject(good, threshold),
    )
