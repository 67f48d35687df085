"""The rule of `line`: a place is as bad as its strongest evidence says, so no branch can argue a defect away."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from edged.arrays import Array
from edged.model.inspector import BRANCH
from edged_export.freezing.graph import Graph
from edged_export.fusion.rule import Maps, Scale, run_on_maps
from edged_export.thresholds import median_and_spread

# These are averaged over 3 × 3 patches and with each other. A wide, mild defect survives that, and a speck does not.
AGREEING = ("memory", "critic", "auxiliary")
AGREEMENT = "agreement"
# The score lies halfway between the mean and the highest of these three's peaks.
MAIN = (AGREEMENT, "auxiliary", "whole")
# Each of these raises the score to its own peak, less this many spreads of good parts' peaks.
VETOES = {"memory": 2.0, "broad memory": 1.0, "broad auxiliary": 1.0, "dent": 0.5, "absence": 2.0, "spot": 4.0}
WIDE, BROAD = 3, 5
# Dust on the background counts this much. A foreign object there still fails.
BACKGROUND_WEIGHT = 0.6
# Distances have a long tail on good parts, so they count by their logarithm. The floor is a share of their median.
LOG_FLOOR, NOT_DISTANCES = 0.15, ("critic", "absence", "spot")
# These maps are in deviations already. Parts that are all alike must not make a trifle count.
MIN_SPREADS = {"absence": 0.5, "spot": 0.3}
# A patch is not judged if the frame showed less of it.
MIN_SEEN = 0.4


@dataclass(frozen=True)
class StrongestRule:
    grid: tuple[int, int]
    on_part: Array
    medians: dict[str, float]
    """Of each raw map on good parts."""
    scales: dict[str, Scale] = field(default_factory=dict)
    """Of the peaks of each kind of evidence, on good parts that the branches were not fitted on."""

    @classmethod
    def fit(cls, products: Sequence[Maps], grid: tuple[int, int], on_part: Array) -> Self:
        """Statistics are pooled over `products`, if they have this grid; the first is the one that the rule is for."""
        own = products[0]
        alike = [
            maps for maps in products if maps.keys() == own.keys() and maps["memory"].shape[1] == own["memory"].shape[1]
        ]
        good = {name: np.concatenate([maps[name] for maps in alike]) for name in own}
        rule = cls(
            grid, on_part, {name: float(np.median(values)) for name, values in good.items() if name != "visible"}
        )
        for _ in range(2):  # the agreement is made of scaled maps, so its own scale needs a second round
            evidence = run_on_maps(rule.evidence, good)
            rule = replace(rule, scales={name: _scale_of_peaks(name, values) for name, values in evidence.items()})
        return rule

    def evidence(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        """Maps [1, 1, rows, columns], each still to be scaled."""
        found = {name: self._prepared(graph, maps, name) for name in self.medians}
        wide = {f"wide {name}": _blurred(graph, found[name], WIDE) for name in AGREEING if name in found}
        broad = {f"broad {name}": _blurred(graph, found[name], BROAD) for name in ("memory", "auxiliary")}
        agreement = graph("Mean", *(self._scaled(graph, name, values) for name, values in wide.items()))
        return found | wide | broad | {AGREEMENT: agreement}

    def freeze(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        evidence = {name: self._scaled(graph, name, values) for name, values in self.evidence(graph, maps).items()}
        peaks = {name: graph("ReduceMax", values, keepdims=0) for name, values in evidence.items()}
        main = [peaks[name] for name in MAIN]
        vetoes = [graph("Sub", evidence[name], handicap) for name, handicap in VETOES.items() if name in evidence]
        score = graph(
            "Max",
            graph("Mean", graph("Mean", *main), graph("Max", *main)),
            graph("ReduceMax", graph("Max", *vetoes), keepdims=0),
        )
        fused = graph("Max", *(evidence[name] for name in MAIN), *vetoes)
        branches = {BRANCH + name: peaks[name] for name in self.medians if name != "critic"}
        return {"score": score, "map": graph("Reshape", fused, self.grid), **branches}

    def _prepared(self, graph: Graph, maps: dict[str, str], name: str) -> str:
        values, median = maps[name], self.medians[name]
        if not self.on_part.all():
            values = graph("Mul", values, np.where(self.on_part, 1, BACKGROUND_WEIGHT))
        if "visible" in maps:
            values = graph("Where", graph("Less", maps["visible"], MIN_SEEN), graph("Min", values, median), values)
        if name not in NOT_DISTANCES:
            values = graph("Log", graph("Add", values, LOG_FLOOR * median + 1e-3))
        return graph("Reshape", values, [1, 1, *self.grid])

    def _scaled(self, graph: Graph, name: str, values: str) -> str:
        return graph.standardise(values, *map(float, self.scales.get(name, Scale())))


def _blurred(graph: Graph, values: str, side: int) -> str:
    return graph("AveragePool", values, kernel_shape=[side, side], pads=[side // 2] * 4)


def _scale_of_peaks(name: str, maps: Array) -> Scale:
    centre, spread = median_and_spread(maps.reshape(len(maps), -1).max(1))
    # A handful of parts can agree by chance, which must not make one map drown the others.
    return Scale(centre, max(spread, 0.25 * float(maps.std()), MIN_SPREADS.get(name, 1e-6)))
