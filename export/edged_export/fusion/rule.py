"""TC-MAF's bounded fusion rule. The formulas are reconstructed from the paper's prose; see docs/methods.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from scipy.stats import median_abs_deviation

from edged.arrays import Array
from edged.model.inspector import BRANCH
from edged_export import thresholds
from edged_export.freezing.graph import Graph
from edged_export.fusion.presets import Preset

GAMMA, ALPHA, TAU = 0.6, 0.15, 1.0
# A picture's score is the mean of this share of its map, the highest values. With tiles, of one tile's.
TOP_SHARE = 0.005
# The memory's map has been evened out by its points' usual distances, so the auxiliary may be this much noisier.
AUXILIARY_ALLOWANCE = 1.25
# Added to a distance, which is in deviations of the features, so that a blank patch does not run off to minus infinity.
LOG_FLOOR = 1.0

Maps = dict[str, Array]
"""Raw maps [parts, patches] by name: `memory`, `auxiliary`, and perhaps `critic` and `cross`."""


def top_count(patches: int, tiles: int) -> int:
    return max(1, round(TOP_SHARE * patches / tiles**2))


def picture_scores(maps: Array, top: int) -> Array:
    return np.asarray(np.partition(maps, -top, axis=1)[:, -top:].mean(1))


def confidences(auxiliary_scores: Sequence[Array]) -> list[float]:
    """c_d for each product: high where the auxiliary's scores of good parts are steadier than for the others."""
    spreads = np.array([scores.std() for scores in auxiliary_scores])
    return [float(c) for c in expit(-(spreads - np.median(spreads)) / max(spreads.std(), 1e-12))]


def _logged(maps: Maps, name: str, logged: tuple[str, ...]) -> Array:
    return np.log(maps[name] + LOG_FLOOR) if name in logged else maps[name]


def _noisiness(distances: Array) -> float:
    """How far a good part's worst patch stands above a typical one: the floor that a defect must clear."""
    return float(np.median(distances.max(1)) / max(np.median(distances), 1e-9))


@dataclass(frozen=True)
class Rule:
    statistics: dict[str, tuple[float, float]]
    """The centre and scale of each map on good parts that it was not fitted on."""
    confidence: float
    top: int
    base: str = "memory"
    second: str = "auxiliary"
    raising: tuple[str, ...] = ()
    """The branches that may raise the map but not lower it."""
    logged: tuple[str, ...] = ()
    """The maps that count by their logarithm."""

    @classmethod
    def fit(cls, products: Sequence[Maps], confidence: float, top: int, preset: Preset) -> Self:
        """Statistics are pooled over `products`; the first is the one that the rule is for."""
        statistics, peaks = {}, preset.normalise_peaks
        for name in products[0]:
            own = [_logged(maps, name, preset.logged) for maps in products if name in maps]
            values = np.concatenate([maps.max(1) if peaks else maps.ravel() for maps in own])
            if name == "cross":
                centre, scale = np.median(values), median_abs_deviation(values, scale="normal")
            elif peaks:
                centre, scale = thresholds.median_and_spread(values)
            else:
                centre, scale = values.mean(), values.std()
            # A handful of parts can agree by chance, which must not make one map drown the others.
            statistics[name] = float(centre), max(float(scale), 0.25 * float(own[0].std()), 1e-6)
        order = ["memory", "auxiliary"]
        memory, auxiliary = (_noisiness(products[0][name]) for name in order)
        if preset.choose_base and auxiliary < AUXILIARY_ALLOWANCE * memory:
            order.reverse()
        return cls(statistics, confidence, top, order[0], order[1], preset.raising, preset.logged)

    def branches(self, maps: Maps) -> Maps:
        """Normalised `memory` (with its critic), `auxiliary` and perhaps `cross`."""
        normal = {
            name: (_logged(maps, name, self.logged) - centre) / scale
            for name, (centre, scale) in self.statistics.items()
        }
        memory = [normal.pop(name) for name in ("memory", "critic") if name in normal]
        return {"memory": np.mean(memory, axis=0), **normal}

    def fuse(self, maps: Maps) -> Array:
        branches = self.branches(maps)

        def pull(name: str, values: Array) -> Array:
            return np.asarray(np.maximum(branches[name] - values, 0 if name in self.raising else -np.inf))

        difference = pull(self.second, branches[self.base])
        fused = branches[self.base] + GAMMA * self.confidence * expit(np.abs(difference) - TAU) * difference
        return np.asarray(fused + ALPHA * pull("cross", fused) if "cross" in branches else fused)

    def score(self, maps: Maps) -> Array:
        return picture_scores(self.fuse(maps), self.top)

    def freeze(self, graph: Graph, maps: dict[str, str], grid: tuple[int, int]) -> dict[str, str]:
        """The model's outputs."""
        maps = maps | {name: graph("Log", graph("Add", maps[name], LOG_FLOOR)) for name in self.logged}
        normal = {name: graph.standardise(maps[name], *statistics) for name, statistics in self.statistics.items()}
        branches = {
            "memory": graph("Mean", *(normal.pop(name) for name in ("memory", "critic") if name in normal)),
            **normal,
        }

        def pull(name: str, values: str) -> str:
            difference = graph("Sub", branches[name], values)
            return graph("Relu", difference) if name in self.raising else difference

        difference = pull(self.second, branches[self.base])
        gate = graph("Mul", graph("Sigmoid", graph("Sub", graph("Abs", difference), TAU)), GAMMA * self.confidence)
        fused = graph("Add", branches[self.base], graph("Mul", gate, difference))
        if "cross" in branches:
            fused = graph("Add", fused, graph("Mul", pull("cross", fused), ALPHA))

        def score(values: str) -> str:
            return graph("ReduceMean", graph.multi("TopK", 2, values, [self.top])[0])

        scores = {BRANCH + name: score(values) for name, values in branches.items()}
        return {"score": score(fused), "map": graph("Reshape", fused, grid), **scores}
