"""Runs graph nodes on training rows, so that no rule has to be written a second time in NumPy."""

from collections.abc import Callable, Mapping

import numpy as np

from edged.arrays import Array
from edged.model.session import Session
from edged.parallel import ordered_map
from edged_export.data.samples import stack_outputs
from edged_export.freezing.graph import Graph

Nodes = Callable[[Graph, dict[str, str]], dict[str, str]]
"""Adds nodes to a graph: from its values by name to new ones."""


def run_nodes(nodes: Nodes, inputs: Mapping[str, Array], *, on_every_core: bool = False) -> dict[str, Array]:
    """Each of `inputs` has a row for each part, and so has each output."""
    graph = Graph()
    ports = {name: graph.input(name, np.float32, values.shape[1:]) for name, values in inputs.items()}
    session = Session(graph.serialise({f"out/{name}": value for name, value in nodes(graph, ports).items()}))
    count = len(next(iter(inputs.values())))
    rows = ({name: np.asarray(values[row], np.float32) for name, values in inputs.items()} for row in range(count))
    results = ordered_map(session, rows) if on_every_core else map(session, rows)
    outputs = stack_outputs(results, count)
    return {name.removeprefix("out/"): values for name, values in outputs.items()}
