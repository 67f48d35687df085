"""How each patch differs from what good parts have in its place. Defects are taught and named by this."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.gaussian import principal_axes

# Each place borrows from the others as much as from this many pictures of its own.
PRIOR_PICTURES = 10
WHITENING_PATCHES, MAX_WIDTH = 60_000, 192


@dataclass(frozen=True)
class Residuals:
    usual: Array
    """[patches, features]"""
    whitening: Array
    """[features, width]: good parts' residuals then vary equally in every direction."""
    part_mean: Array
    """[1, patches]: takes the mean over the part."""

    @classmethod
    def fit(cls, good: Array, on_part: Array) -> Self:
        """`good` is [parts, patches, features]."""
        by_place = good.mean(0, dtype=np.float32)
        usual = by_place + (by_place.mean(0) - by_place) * PRIOR_PICTURES / (PRIOR_PICTURES + len(good))
        rows = (good[: max(2, WHITENING_PATCHES // good.shape[1])] - usual).reshape(-1, good.shape[2])
        counted = (on_part if on_part.any() else ~on_part).astype(np.float32)
        return cls(usual, principal_axes(rows, MAX_WIDTH), counted[None] / counted.sum())

    def freeze(self, graph: Graph, features: str) -> str:
        """[patches, features] -> [patches, width]"""
        differences = graph("Sub", features, self.usual)
        # What the whole part shares is the day's light or the batch's material, and not its defect.
        local = graph("Sub", differences, graph("MatMul", self.part_mean, differences))
        return graph("MatMul", local, self.whitening)

    def __call__(self, features: Array) -> Array:
        """[parts, patches, features] -> [parts, patches, width]"""
        return run_nodes(lambda graph, ports: {"z": self.freeze(graph, ports["rows"])}, {"rows": features})["z"]


def unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9), np.float32)
