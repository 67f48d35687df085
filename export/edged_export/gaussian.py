"""A Gaussian for each grid cell, fitted on good parts alone. Both methods use it to see novelty."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from edged.arrays import Array
from edged_export.freezing.graph import Graph

GROUPS_AT_ONCE = 32
BAND = 32


@dataclass(frozen=True)
class CellGaussians:
    """Each cell has its own mean. The cells of a group share one covariance."""

    mean: Array
    """[cells, width]"""
    groups: Array
    """[groups, members]: the cells' indices. Each cell is in one group, which may list it more than once."""
    whitening: Array
    """[groups, width, width]: each group's residuals times this have unit covariance."""

    @classmethod
    def fit(cls, features: Array, groups: Array, shrinkage: float) -> Self:
        """`features` is [parts, cells, width]. Each covariance is shrunk toward the pooled one."""
        width = features.shape[2]
        mean = features.mean(0, dtype=np.float32)
        covariance = np.empty((len(groups), width, width), np.float32)
        for some in _a_few_at_once(len(groups)):
            residuals = _by_group(features[:, groups[some]] - mean[groups[some]])
            covariance[some] = residuals.mT @ residuals / residuals.shape[1]
        pooled = covariance.mean(0)
        prior = shrinkage * pooled + (1e-3 * pooled.trace() / width + 1e-8) * np.eye(width, dtype=np.float32)
        for some in _a_few_at_once(len(groups)):
            covariance[some] = _inverse_factor((1 - shrinkage) * covariance[some] + prior)
        return cls(mean, groups, covariance)

    def freeze(self, graph: Graph, features: str) -> str:
        """[cells, width] -> their Mahalanobis distances, [cells]"""
        residuals = graph("Gather", graph("Sub", features, self.mean), self.groups)
        # The time goes on reading the matrices. They are triangular, so bands of columns skip many zeros.
        bands = [
            graph("MatMul", graph("Slice", residuals, [0], [end], [2]), self.whitening[:, :end, end - BAND : end])
            for end in range(BAND, self.mean.shape[1] + BAND, BAND)
        ]
        lengths = graph("Reshape", graph.length(graph("Concat", *bands, axis=2)), [-1])
        return graph("Gather", lengths, self._places_in_groups)

    @property
    def _places_in_groups(self) -> Array:
        """For each cell, where the flattened `groups` have it."""
        return np.unique(self.groups, return_index=True)[1]


def squares_of(grid: tuple[int, int], side: int) -> Array:
    """Groups of `side` × `side` neighbouring cells. A square that passes the grid's edge repeats its last cells."""
    cells = np.arange(grid[0] * grid[1]).reshape(grid)
    cells = np.pad(cells, [(0, -count % side) for count in grid], mode="edge")
    return cells.reshape(len(cells) // side, side, -1, side).transpose(0, 2, 1, 3).reshape(-1, side * side)


def principal_axes(rows: Array, width: int) -> Array:
    """The matrix that takes centred `rows` to their `width` strongest directions, each with unit variance."""
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
    floor = 1e-4 * variances.mean() + 1e-9
    return np.asarray(axes / np.sqrt(np.abs(variances) + floor), np.float32)[:, ::-1][:, :width].copy()


def _inverse_factor(covariance: Array) -> Array:
    factors = np.linalg.cholesky(covariance)
    return np.stack([lapack.strtri(factor.T, lower=0)[0] for factor in factors])


def _by_group(values: Array) -> Array:
    """[parts, groups, members, width] -> [groups, parts × members, width]"""
    _, groups, _, width = values.shape
    return values.transpose(1, 0, 2, 3).reshape(groups, -1, width)


def _a_few_at_once(groups: int) -> list[slice]:
    return [slice(start, start + GROUPS_AT_ONCE) for start in range(0, groups, GROUPS_AT_ONCE)]
