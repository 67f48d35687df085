"""What a reviewed false reject teaches: a place that looks like its blemish may score as high as that did."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.features import Features
from edged_export.residuals import Residuals, unit

# In spreads under the threshold: a reviewed part is learnt from above the first, and its patches above the second.
NEARLY_REJECTED, BLEMISH = 1.0, 2.0
# An allowance begins at the first cosine between two patches, and is whole at the second.
SOMEWHAT_ALIKE, ALIKE = 0.4, 0.6
MAX_PATCHES = 256


@dataclass(frozen=True)
class Allowances:
    blemishes: Array
    """[count, width]: the residuals of harmless blemishes, at unit length."""
    amounts: Array
    """[count]: the heat that each had."""
    grid: tuple[int, int]

    @classmethod
    def fit(
        cls, residuals: Residuals, reviewed: Features, defects: Features, threshold: float, grid: tuple[int, int]
    ) -> Self | None:
        """The `heat` of the `reviewed` good parts is from a model that had not seen them."""
        rejected = np.flatnonzero(reviewed["heat"].max(1) > threshold - NEARLY_REJECTED)
        if not len(rejected):
            return None
        heat = reviewed["heat"][rejected]
        parts, patches = _worst_patches(heat, above=max(threshold - BLEMISH, 0))
        if not len(parts):
            return None
        needed_parts, rows_of_parts = np.unique(parts, return_inverse=True)
        blemishes = unit(residuals(reviewed["rows"][rejected[needed_parts]])[rows_of_parts, patches])
        candidates = cls(blemishes, heat[parts, patches], grid)
        safe = ~candidates._would_pass(residuals, defects, threshold)
        return cls(blemishes[safe], candidates.amounts[safe], grid) if safe.any() else None

    def freeze(self, graph: Graph, residuals: str, heat: str) -> str:
        """`heat` [patches], less the allowances. It is never taken under 0, the peak of an ordinary part."""
        largest = graph("ReduceMax", self._freeze_each(graph, residuals), [1])
        # The rule spreads a blemish's heat over its neighbours.
        spread = graph("MaxPool", graph("Reshape", largest, [1, 1, *self.grid]), kernel_shape=[3, 3], pads=[1] * 4)
        return graph("Sub", heat, graph("Min", graph("Reshape", spread, [-1]), graph("Relu", heat)))

    def _freeze_each(self, graph: Graph, residuals: str) -> str:
        """[patches, count]"""
        lengths = graph("Unsqueeze", graph("Add", graph.length(residuals), 1e-9), [1])
        cosines = graph("MatMul", graph("Div", residuals, lengths), self.blemishes.T)
        shares = graph("Clip", graph.standardise(cosines, SOMEWHAT_ALIKE, ALIKE - SOMEWHAT_ALIKE), 0.0, 1.0)
        return graph("Mul", shares, self.amounts)

    def _would_pass(self, residuals: Residuals, defects: Features, threshold: float) -> Array:
        """For each allowance, whether it would let a taught defect through. The defect then wins."""
        caught = np.flatnonzero(defects["heat"].max(1) > threshold)
        if not len(caught):
            return np.zeros(len(self.amounts), bool)
        heat = defects["heat"][caught]
        worst = residuals(defects["rows"][caught])[np.arange(len(caught)), heat.argmax(1)]
        each = run_nodes(lambda graph, ports: {"each": self._freeze_each(graph, ports["z"])}, {"z": worst[None]})
        return np.asarray((heat.max(1, keepdims=True) - each["each"][0] <= threshold).any(0))


def _worst_patches(heat: Array, above: float) -> tuple[Array, Array]:
    """Their parts and places. Each part's worst patch comes before any part's second worst."""
    parts, patches = np.nonzero(heat > above)
    ranks = np.argsort(np.argsort(-heat, axis=1), axis=1)
    kept = np.argsort(ranks[parts, patches], kind="stable")[:MAX_PATCHES]
    return parts[kept], patches[kept]
