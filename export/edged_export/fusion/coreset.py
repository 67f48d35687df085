"""Greedy selection of the few points that stand for many."""

import faiss
import numpy as np

from edged.arrays import Array

PICKS_PER_PASS, SHORTLIST = 64, 768


def select_coreset(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices of `count` points that leave no point far from all of them.

    This is greedy farthest-point selection, except that each pass over the points takes several
    picks, greedily, from a shortlist of the farthest.
    """
    picks = [rng.integers(len(points), size=1)]
    gaps = np.full(len(points), np.inf, np.float32)
    norms = np.einsum("ij,ij->i", points, points)
    while (missing := count - sum(map(len, picks))) > 0:
        last = picks[-1]
        gaps = np.minimum(gaps, ((-2 * points[last]) @ points.T + norms[last, None]).min(0) + norms)
        gaps[last] = -np.inf
        shortlist = np.argpartition(gaps, -min(SHORTLIST, len(gaps)))[-SHORTLIST:]
        between, left = faiss.pairwise_distances(points[shortlist], points[shortlist]), gaps[shortlist]
        chosen = []
        for _ in range(min(PICKS_PER_PASS, missing)):
            chosen.append(best := left.argmax())
            left = np.minimum(left, between[best])
            left[best] = -np.inf
        picks.append(shortlist[chosen])
    return np.concatenate(picks)
