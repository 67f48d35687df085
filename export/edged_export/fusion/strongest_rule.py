"""The rule of `line`: a place is as bad as its strongest evidence says, so no branch can argue a defect away."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.inspector import BRANCH
from edged.model.thresholds import Tail
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.rule import Maps, Scale


class Term(NamedTuple):
    branches: tuple[str, ...]
    """Their maps are averaged with each other."""
    side: int
    """And over a square of this many patches. A wide, mild defect survives that, and a speck does not."""
    handicap: float
    """How much less it counts, in spreads of good parts' peaks."""


# Good parts have specks, so fine evidence from one branch has to stand out the most.
TERMS = (
    Term(("whole",), 3, 0),
    Term(("memory", "critic", "auxiliary"), 3, 0.5),
    Term(("memory", "critic", "auxiliary", "whole"), 5, 0.5),
    Term(("dent",), 1, 0.5),
    Term(("auxiliary",), 3, 1),
    Term(("auxiliary",), 1, 1.5),
    Term(("spot",), 1, 2),
    Term(("memory",), 5, 2),
    Term(("memory",), 1, 2.5),
    Term(("absence",), 1, 2.5),
)
# Dust on the background counts this much. A foreign object there still fails.
BACKGROUND_WEIGHT = 0.6
# Distances have a long tail on good parts, so they count by their logarithm. The floor is a share of their median.
LOG_FLOOR, NOT_DISTANCES = 0.15, ("critic", "absence", "spot")
# These maps are in deviations already. Parts that are all alike must not make a trifle count.
MIN_SPREADS = {"absence 1": 0.5, "spot 1": 0.3}
# A Gumbel distribution's deviation, over its scale.
GUMBEL_DEVIATION = 1.28
# A patch is not judged if the frame showed less of it.
MIN_SEEN = 0.4


@dataclass(frozen=True)
class StrongestRule:
    grid: tuple[int, int]
    on_part: Array
    medians: dict[str, float]
    """Of each raw map on good parts."""
    scales: dict[str, Scale] = field(default_factory=dict)
    """Of the peaks of each of `averages`, on good parts that the branches were not fitted on."""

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
        for _ in range(2):  # a mean of branches is made of scaled maps, so its own scale needs a second round
            averages = run_nodes(rule.averages, good)
            scales = {name: scale_of_peaks(values, MIN_SPREADS.get(name, 1e-6)) for name, values in averages.items()}
            rule = replace(rule, scales=scales)
        return rule

    def averages(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        """Each branch's map, and each average that the evidence needs: [1, 1, rows, columns], still to be scaled."""
        found = {_name([branch], 1): self._prepared(graph, maps, branch) for branch in self.medians}
        for branches, side, _ in self._terms():
            for branch in branches:
                if _name([branch], side) not in found:
                    found[_name([branch], side)] = self._blurred(graph, found[_name([branch], 1)], side)
            if len(branches) > 1:
                members = (self._scaled(graph, found, _name([branch], side)) for branch in branches)
                found[_name(branches, side)] = graph("Mean", *members)
        return found

    def freeze(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        averages = self.averages(graph, maps)
        evidence = (
            graph("Sub", self._scaled(graph, averages, _name(branches, side)), float(handicap))
            for branches, side, handicap in self._terms()
        )
        strongest = graph("Max", *evidence)
        branch_peaks = {
            BRANCH + branch: graph("ReduceMax", self._scaled(graph, averages, _name([branch], 1)), keepdims=0)
            for branch in self.medians
            if branch != "critic"
        }
        score = graph("ReduceMax", strongest, keepdims=0)
        return {"score": score, "map": graph("Reshape", strongest, self.grid), **branch_peaks}

    def _terms(self) -> list[Term]:
        """Of the branches that this model has."""
        own = (one._replace(branches=tuple(name for name in one.branches if name in self.medians)) for one in TERMS)
        return [one for one in own if one.branches]

    def _prepared(self, graph: Graph, maps: dict[str, str], name: str) -> str:
        """An ordinary patch is at 0."""
        values, median = maps[name], self.medians[name]
        if not self.on_part.all():
            values = graph("Mul", values, np.where(self.on_part, 1, BACKGROUND_WEIGHT))
        if "visible" in maps:
            values = graph("Where", graph("Less", maps["visible"], MIN_SEEN), graph("Min", values, median), values)
        if name in NOT_DISTANCES:
            values = graph("Sub", values, median)
        else:
            floor = LOG_FLOOR * median + 1e-3
            values = graph("Log", graph("Div", graph("Add", values, floor), median + floor))
        return graph("Reshape", values, [1, 1, *self.grid])

    def _blurred(self, graph: Graph, values: str, side: int) -> str:
        """At the picture's edge fewer patches are averaged. Their mean varies more, and is scaled down to match."""
        inside = cv2.blur(np.ones(self.grid, np.float32), (side, side), borderType=cv2.BORDER_CONSTANT)
        mean = graph("AveragePool", values, kernel_shape=[side, side], pads=[side // 2] * 4)
        return graph("Mul", mean, np.sqrt(inside))

    def _scaled(self, graph: Graph, averages: dict[str, str], name: str) -> str:
        return graph.standardise(averages[name], *self.scales.get(name, Scale()))


def _name(branches: Sequence[str], side: int) -> str:
    return f"{'+'.join(branches)} {side}"


def scale_of_peaks(maps: Array, least_spread: float = 1e-6) -> Scale:
    """The spread comes from the upper half of the peaks, where the threshold lies."""
    peaks = maps.reshape(len(maps), -1).max(1)
    # A handful of parts can agree by chance, which must not make one map drown the others.
    least = max(0.25 * float(maps.std()), least_spread)
    return Scale(float(np.median(peaks)), max(GUMBEL_DEVIATION * Tail.fit(peaks).scale, least))
