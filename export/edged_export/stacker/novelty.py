"""The novelty learner: how unlike any good part is this? It also gives the heat map."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.gaussian import CellGaussians, principal_axes

WIDTH, SHRINKAGE = 32, 0.2
MAX_PARTS = 1000


@dataclass(frozen=True)
class Novelty:
    """One model a product. A part is measured against the product that it is most like."""

    products: list[tuple[Array, CellGaussians]]

    @classmethod
    def fit(cls, cells: Array, good: Array, product: Array) -> Self:
        """`cells` is log-scattering [parts, cells, paths]; `good` indexes the parts to fit on."""
        models = []
        for which in np.unique(product[good]):
            own = cells[good[product[good] == which][:MAX_PARTS]]
            axes = principal_axes((own - own.mean(0)).reshape(-1, own.shape[2]), WIDTH)
            models.append((axes, CellGaussians.fit(own @ axes, SHRINKAGE)))
        return cls(models)

    def __call__(self, cells: Array) -> Array:
        """Maps, [parts, cells]."""
        maps = np.stack([gaussians(cells @ axes) for axes, gaussians in self.products])
        return np.asarray(maps[maps.max(2).argmin(0), np.arange(len(cells))])

    def freeze(self, graph: Graph, cells: str) -> str:
        """[cells, paths] -> [1, cells]"""
        maps = [gaussians.freeze(graph, graph("MatMul", cells, axes)) for axes, gaussians in self.products]
        stacked = graph("Concat", *(graph("Unsqueeze", one, [0]) for one in maps), axis=0)
        return graph("Gather", stacked, graph("ArgMin", graph("ReduceMax", stacked, [1], keepdims=0)))


def summarise(maps: Array) -> Array:
    """[parts, 2]: the logarithms of the worst cell's distance and of the mean one."""
    return np.log(np.stack([maps.max(1), maps.mean(1)], axis=1).astype(np.float64) + 1e-3)


def freeze_summary(graph: Graph, heat: str) -> str:
    both = graph("Concat", graph("ReduceMax", heat, [1]), graph("ReduceMean", heat, [1]), axis=1)
    return graph("Log", graph("Add", graph.to_double(both), graph.exact(np.float64(1e-3))))
