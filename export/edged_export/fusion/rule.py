"""What the rules that join the branches' maps share. A rule is written once, as graph nodes."""

from typing import NamedTuple, Protocol

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes

Maps = dict[str, Array]
"""[parts, patches] by name: each branch's raw map, and `visible` for a model that locates."""


class Scale(NamedTuple):
    centre: float = 0.0
    spread: float = 1.0


class Rule(Protocol):
    def freeze(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        """The model's outputs: `score`, `map`, and a score for each branch."""
        ...


def scores(rule: Rule, maps: Maps) -> Array:
    return run_nodes(rule.freeze, maps)["score"].ravel()
