"""Finds defects among the pictures that are filed as good, by their scores from fits that did not see them."""

from collections.abc import Callable

import numpy as np

from edged.arrays import Array
from edged.model.thresholds import Tail

# By the chance that a good part scores so high, a part is doubtful, suspect or plainly not good.
DOUBTFUL, SUSPECT, PLAIN = 0.015, 1e-3, 1e-5
MAX_SHARE, MIN_PARTS = 0.08, 20
# Clean folders have a few suspects too. They are rare good parts, and leaving them out would reject their like.
CLEAN_SHARE = 0.02
SEVERAL = 3


def find_misfiled(scores_without: Callable[[Array], Array], count: int) -> Array:
    """The indices of the misfiled among `count` parts.

    `scores_without` gives every part's cross-fitted score, with the parts at these indices left out of every fit.
    """
    scores = scores_without(np.empty(0, int))
    doubtful, plain = _outliers(scores, DOUBTFUL), _outliers(scores, PLAIN)
    usual_count = max(1, CLEAN_SHARE * count)
    if len(doubtful) <= usual_count:
        return plain
    # Misfiled defects vouch for each other, so they are judged with all the doubtful parts out of the fit.
    scores = scores_without(doubtful)
    suspects = _outliers(scores, SUSPECT)
    if len(suspects) <= usual_count:
        return plain
    # Where several defects were misfiled, milder ones were too.
    return _outliers(scores, DOUBTFUL) if len(suspects) >= SEVERAL else suspects


def _outliers(scores: Array, chance: float) -> Array:
    if len(scores) < MIN_PARTS:
        return np.empty(0, int)
    # The fit stops short of where misfiled defects would lie.
    limit = Tail.fit(scores, up_to=1 - 1.5 * MAX_SHARE).score_with(chance)
    return np.flatnonzero(scores > max(limit, np.quantile(scores, 1 - MAX_SHARE, method="lower")))
