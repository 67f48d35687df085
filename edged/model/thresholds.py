"""From the scores of good parts to a threshold. A part fails when its score is above it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from edged.arrays import Array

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

    def threshold(self, rate: float, heaviness: float = HEAVIER_TAIL) -> float:
        # n parts say little about rates far under 1 / (n + 1), so the aim goes no lower than half that.
        aim = max(rate, 0.5 / (len(self.good) + 1))
        fitted = self.location + heaviness * (self.score_with(aim) - self.location)
        # Where the scores end sooner than the tail says, there is no need to go far past the worst of them.
        fitted = min(fitted, max(float(self.good.max()), self.score_with(min(2 * aim, 0.5))))
        return max(fitted, for_false_reject(self.good, rate + MAX_EXCESS)) if len(self.good) >= 50 else fitted


class Aim(NamedTuple):
    """A false-reject rate, for scores whose tail is this much longer than a Gumbel's."""

    rate: float
    heaviness: float = HEAVIER_TAIL

    def threshold(self, good: Array) -> float:
        return Tail.fit(good).threshold(self.rate, self.heaviness)


def _gumbel(chance: Array | float) -> Array:
    return np.asarray(-np.log(-np.log1p(-np.asarray(chance))))


def for_false_reject(good: Array, rate: float) -> float:
    """The lowest score that a new good part exceeds with probability `rate` at most.

    A new part is equally likely to fall in any of the n + 1 gaps among n held-out scores, so they
    support no rate under 1 / (n + 1). Asked for less, this gives their maximum.
    """
    rank = math.ceil((len(good) + 1) * (1 - rate) - 1e-9)
    return float(np.sort(good)[min(max(rank, 1), len(good)) - 1])


def expected_false_reject(good: Array, threshold: float) -> float:
    return (int((good > threshold).sum()) + 1) / (len(good) + 1)
