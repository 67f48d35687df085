"""A matched filter for each taught defect. Where one responds more than on good parts, the map is raised."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.cluster import KMeans

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.features import Features
from edged_export.fusion.strongest_rule import BACKGROUND_WEIGHT, MIN_SEEN
from edged_export.residuals import Residuals, unit

# A defect is taken to lie on this many patches, its worst.
WORST_PATCHES = 6
# The worst patch of a faint defect may be a harmless speck. So the other defects say where to look, this often.
AGREEMENT_ROUNDS, AGREEMENT_WEIGHT = 3, 0.4
# A filter is turned away from the worst patches of good parts: from this many, by this share.
ODD_GOOD_PATCHES, DAMPING = 1500, 0.7
MAX_GOOD_PATCHES = 200_000
# The rest of each filter is what all the defects have in common.
OWN_SHARE = 0.6
MAX_FILTERS = 64


@dataclass(frozen=True)
class GoodPatches:
    """What good parts show, against which a defect has to stand out."""

    residuals: Residuals
    damping: Array
    """[width, width]"""
    on_part: Array

    @classmethod
    def fit(cls, good: Features, on_part: Array) -> Self:
        """`good` has the `rows` of features, and the rule's `heat`."""
        residuals, count = Residuals.fit(good["rows"], on_part), max(2, MAX_GOOD_PATCHES // len(on_part))
        patches = residuals(good["rows"][:count])
        from_each_part = max(1, ODD_GOOD_PATCHES // len(patches))
        odd = np.concatenate(_hottest(patches, good["heat"][:count], from_each_part))
        covariance = odd.T @ odd / (np.square(odd).sum() / odd.shape[1] + 1e-9)
        damping = np.linalg.inv(DAMPING * covariance + (1 - DAMPING) * np.eye(len(covariance)))
        return cls(residuals, damping.astype(np.float32), on_part)


@dataclass(frozen=True)
class Filters:
    directions: Array
    """[width, filters]"""
    on_part: Array

    @classmethod
    def fit(cls, background: GoodPatches, defects: Features) -> Self:
        """`defects` has `rows`, `heat`, and `marked`: where each may lie, which is anywhere without a mask."""
        patches, heat = background.residuals(defects["rows"]), within_marks(defects["heat"], defects["marked"])

        def directions_at(evidence: Array) -> Array:
            worst = _hottest(patches, evidence, WORST_PATCHES)
            inside = _hottest(defects["marked"][..., None], evidence, WORST_PATCHES)
            return unit((unit(worst) * inside).sum(1) @ background.damping)

        own = directions_at(heat)
        for _ in range(AGREEMENT_ROUNDS if len(own) > 1 else 0):
            of_the_others = unit(own.sum(0) - own)
            own = directions_at(heat + AGREEMENT_WEIGHT * np.einsum("dpw,dw->dp", patches, of_the_others))
        common = unit(own.sum(0))
        if len(own) > MAX_FILTERS:
            own = unit(KMeans(MAX_FILTERS, random_state=0).fit(own).cluster_centers_)
        return cls(np.vstack([common, unit(OWN_SHARE * own + (1 - OWN_SHARE) * common)]).T, background.on_part)

    def freeze(self, graph: Graph, residuals: str, visible: str | None) -> str:
        """The strongest response at each patch."""
        response = graph("ReduceMax", graph("MatMul", residuals, self.directions), [1], keepdims=0)
        response = graph("Mul", response, np.where(self.on_part, 1, BACKGROUND_WEIGHT))
        return graph("Where", graph("Less", visible, MIN_SEEN), 0.0, response) if visible else response


def within_marks(heat: Array, marked: Array) -> Array:
    return np.asarray(np.where(marked > 0, heat, heat - 100), np.float32)


def _hottest(patches: Array, heat: Array, count: int) -> Array:
    """[parts, patches, width] -> [parts, count, width]"""
    return np.take_along_axis(patches, np.argsort(-heat, axis=1)[:, :count, None], axis=1)
