"""What the rules that join the branches' maps share. A rule is written once, as graph nodes."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from edged.arrays import Array
from edged.model.session import Session
from edged_export.data.samples import stack_outputs
from edged_export.freezing.graph import Graph

Maps = dict[str, Array]
"""[parts, patches] by name: each branch's raw map, and `visible` for a model that locates."""


class Scale(NamedTuple):
    centre: float = 0
    spread: float = 1


class Rule(Protocol):
    def freeze(self, graph: Graph, maps: dict[str, str]) -> dict[str, str]:
        """The model's outputs: `score`, `map`, and a score for each branch."""
        ...


def run_on_maps(nodes: Callable[[Graph, dict[str, str]], dict[str, str]], maps: Maps) -> dict[str, Array]:
    """The outputs of these nodes for each part."""
    graph = Graph()
    ports = {name: graph.input(name, np.float32, values.shape[1:]) for name, values in maps.items()}
    session = Session(graph.serialise({f"out/{name}": value for name, value in nodes(graph, ports).items()}))
    count = len(maps["memory"])
    outputs = stack_outputs((session({name: maps[name][row] for name in maps}) for row in range(count)), count)
    return {name.removeprefix("out/"): values for name, values in outputs.items()}


def scores(rule: Rule, maps: Maps) -> Array:
    return run_on_maps(rule.freeze, maps)["score"].ravel()
