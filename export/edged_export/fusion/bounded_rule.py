"""TC-MAF's bounded rule. The formulas are reconstructed from the paper's prose; see docs/methods.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from scipy.stats import median_abs_deviation

from edged.arrays import Array
from edged.model.inspector import BRANCH
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.rule import Maps, Scale

GAMMA, ALPHA, TAU = 0.6, 0.15, 1.0
# A picture's score is the mean of this share of its map, the highest values. With tiles, of one tile's.
TOP_SHARE = 0.005


def top_count(grid: tuple[int, int], tiles: int) -> int:
    return max(1, round(TOP_SHARE * grid[0] * grid[1] / tiles**2))


def picture_scores(maps: Array, top: int) -> Array:
    found = run_nodes(lambda graph, ports: {"score": _freeze_score(graph, ports["map"], top)}, {"map": maps})
    return found["score"].ravel()


def _freeze_score(graph: Graph, values: str, top: int) -> str:
    highest, _ = graph.multi("TopK", 2, values, [top])
    return graph("ReduceMean", highest)


def confidences(auxiliary_scores: Sequence[Array]) -> list[float]:
    """c_d for each product: high where the auxiliary's scores of good parts are steadier than for the others."""
    spreads = np.array([scores.std() for scores in auxiliary_scores])
    return [float(c) for c in expit(-(spreads - np.median(spreads)) / max(spreads.std(), 1e-12))]


@dataclass(frozen=True)
class BoundedRule:
    grid: tuple[int, int]
    scales: dict[str, Scale]
    """Of each map's patches, on good parts that it was not fitted on."""
    confidence: float
    top: int

    @classmethod
    def fit(cls, products: Sequence[Maps], grid: tuple[int, int], confidence: float, top: int) -> Self:
        """Statistics are pooled over `products`; the first is the one that the rule is for."""
        scales = {}
        for name, own in products[0].items():
            values = np.concatenate([maps[name].ravel() for maps in products if name in maps])
            if name == "cross":
                centre, spread = np.median(values), median_abs_deviation(values, scale="normal")
            else:
                centre, spread = values.mean(), values.std()
            # A handful of parts can agree by chance, which must not make one map drown the others.
            scales[name] = Scale(float(centre), max(float(spread), 0.25 * float(own.std()), 1e-6))
        return cls(grid, scales, confidence, top)

    def normalised(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        return {name: graph.standardise(maps[name], *scale) for name, scale in self.scales.items()}

    def freeze(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        branches = self.normalised(graph, maps)
        difference = graph("Sub", branches["auxiliary"], branches["memory"])
        gate = graph("Mul", graph("Sigmoid", graph("Sub", graph("Abs", difference), TAU)), GAMMA * self.confidence)
        fused = graph("Add", branches["memory"], graph("Mul", gate, difference))
        if "cross" in branches:
            fused = graph("Add", graph("Mul", fused, 1 - ALPHA), graph("Mul", branches["cross"], ALPHA))
        scores = {BRANCH + name: _freeze_score(graph, values, self.top) for name, values in branches.items()}
        return {"score": _freeze_score(graph, fused, self.top), "map": graph("Reshape", fused, self.grid), **scores}
