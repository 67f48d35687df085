"""The novelty learner: how unlike any good part is this, at its worst place and as a whole?"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from edged.arrays import Array
from edged.model.session import Session
from edged_export.freezing.graph import Graph
from edged_export.gaussian import CellGaussians, principal_axes

WIDTH, SHRINKAGE = 32, 0.2
MAX_PARTS = 1000
EPSILON = 1e-3


@dataclass(frozen=True)
class _Product:
    axes: Array
    cells: CellGaussians
    # Blur or noise shifts every cell a little, which only the mean over the picture shows.
    centre: Array
    spread: Array

    @classmethod
    def fit(cls, good: Array) -> Self:
        axes = principal_axes((good - good.mean(0)).reshape(-1, good.shape[2]), WIDTH)
        overall = good.mean(1)
        each_cell_alone = np.arange(good.shape[1])[:, None]
        return cls(
            axes, CellGaussians.fit(good @ axes, each_cell_alone, SHRINKAGE), overall.mean(0), overall.std(0) + 0.01
        )

    def freeze(self, graph: Graph, cells: str) -> tuple[str, str]:
        heat = self.cells.freeze(graph, graph("MatMul", cells, self.axes))
        overall = graph.length(graph.standardise(graph("ReduceMean", cells, [0]), self.centre, self.spread))
        both = graph("Log", graph("Add", graph("Concat", graph("ReduceMax", heat), overall, axis=0), EPSILON))
        return graph("Unsqueeze", both, [0]), graph("Unsqueeze", heat, [0])


@dataclass(frozen=True)
class Novelty:
    """One model a product. A part is measured against the product that it is most like."""

    products: list[_Product]

    @classmethod
    def fit(cls, cells: Array, good: Array, product: Array) -> Self:
        """`cells` is log-scattering [parts, cells, paths]; `good` indexes the parts to fit on."""
        return cls([_Product.fit(cells[good[product[good] == one][:MAX_PARTS]]) for one in np.unique(product[good])])

    def __call__(self, cells: Array) -> Array:
        """[parts, 2]: the logarithms of the worst cell's distance and of the whole picture's."""
        parts = cells.astype(np.float32)
        return np.array([self._session({"cells": part})["distances"][0] for part in parts], np.float64)

    @cached_property
    def _session(self) -> Session:
        graph, product = Graph(), self.products[0]
        cells = graph.input("cells", np.float32, [len(product.cells.mean), len(product.centre)])
        distances, _ = self.freeze(graph, cells)
        return Session(graph.serialise({"distances": distances}))

    def freeze(self, graph: Graph, cells: str) -> tuple[str, str]:
        """[cells, paths] -> those distances [1, 2], and the heat map [1, cells]."""
        frozen = [product.freeze(graph, cells) for product in self.products]
        distances, heats = (graph("Concat", *column, axis=0) for column in zip(*frozen, strict=True))
        nearest = graph("ArgMin", graph("ReduceSum", distances, [1], keepdims=0))
        return graph("Gather", distances, nearest), graph("Gather", heats, nearest)
