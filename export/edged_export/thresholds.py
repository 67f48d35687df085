"""Where to draw the line. A part fails when its score is above the threshold."""

import math

import numpy as np
from sklearn.metrics import f1_score

from edged.arrays import Array
from edged.model.manifest import Calibration

# Known defects may lower the threshold until false rejects are this many times the rate asked for.
KNOWN_DEFECT_ALLOWANCE = 5
# The top scores are strays if they stand this many times as far above the median as the next one.
STRAY_GAP, STRAY_SHARE, MIN_FOR_STRAYS = 4, 0.05, 20


def for_false_reject(good: Array, rate: float) -> float:
    """The lowest score that a new good part exceeds with probability `rate` at most.

    A new part is equally likely to fall in any of the n + 1 gaps among n held-out scores, so they
    support no rate under 1 / (n + 1). Asked for less, this gives their maximum.
    """
    rank = math.ceil((len(good) + 1) * (1 - rate) - 1e-9)
    return float(np.sort(good)[min(max(rank, 1), len(good)) - 1])


def strays(distances: Array) -> Array:
    """Which parts are far above all the rest. A defect filed as good would lift the threshold over every defect."""
    ranked = np.sort(distances)
    heights = ranked - np.median(ranked)
    for count in range(int(STRAY_SHARE * len(ranked)) if len(ranked) >= MIN_FOR_STRAYS else 0, 0, -1):
        if heights[-count] > STRAY_GAP * heights[-count - 1] > 0:
            return np.asarray(distances >= ranked[-count])
    return np.zeros(len(ranked), bool)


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


def catching(known_defects: Array, good: Array, rate: float) -> float:
    """`for_false_reject`, lowered to catch each known defect that costs few enough good parts."""
    threshold = for_false_reject(good, rate)
    floor = for_false_reject(good, min(0.5, rate * KNOWN_DEFECT_ALLOWANCE))
    missed = known_defects[(known_defects > floor) & (known_defects <= threshold)]
    if not len(missed):
        return threshold
    return float((missed.min() + good[good < missed.min()].max()) / 2)


def median_and_spread(scores: Array) -> tuple[float, float]:
    """The spread is the standard deviation for normal scores, and one odd part does not move it."""
    low, median, high = np.quantile(scores, [0.16, 0.5, 0.84])
    return float(median), float(high - low) / 2


def calibration(threshold: float, rule: str, good: Array, map_peaks: Array | None) -> Calibration:
    """`good` and `map_peaks` are the scores and map maxima of held-out good parts."""
    median, spread = median_and_spread(good)
    return Calibration(
        threshold=threshold,
        rule=rule,
        map_threshold=None if map_peaks is None else float(np.quantile(map_peaks, 0.99)),
        good_parts=len(good),
        good_median=median,
        good_spread=spread,
        supported_false_reject=(int((good > threshold).sum()) + 1) / (len(good) + 1),
    )
