"""A Gaussian for each grid cell, fitted on good parts alone. Both methods use it to see novelty."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from edged.arrays import Array
from edged_export.freezing.graph import Graph

CELLS_AT_ONCE = 64
BAND = 32


@dataclass(frozen=True)
class CellGaussians:
    mean: Array
    """[cells, width]"""
    whitening: Array
    """[cells, width, width]: each cell's residuals times this have unit covariance."""

    @classmethod
    def fit(cls, features: Array, shrinkage: float) -> Self:
        """`features` is [parts, cells, width]. Each covariance is shrunk toward the pooled one."""
        parts, cells, width = features.shape
        mean = features.mean(0, dtype=np.float32)
        covariance = np.empty((cells, width, width), np.float32)
        for block in _blocks(cells):
            residuals = (features[:, block] - mean[block]).transpose(1, 0, 2)
            covariance[block] = residuals.mT @ residuals / parts
        pooled = covariance.mean(0)
        prior = shrinkage * pooled + (1e-3 * pooled.trace() / width + 1e-8) * np.eye(width, dtype=np.float32)
        for block in _blocks(cells):
            covariance[block] = _inverse_factor((1 - shrinkage) * covariance[block] + prior)
        return cls(mean, covariance)

    def __call__(self, features: Array) -> Array:
        """Mahalanobis distances, [parts, cells]."""
        return np.asarray(np.linalg.norm((features - self.mean).transpose(1, 0, 2) @ self.whitening, axis=2).T)

    def freeze(self, graph: Graph, features: str) -> str:
        """[cells, width] -> [cells]"""
        residuals = graph("Unsqueeze", graph("Sub", features, self.mean), [1])
        # The time goes on reading the matrices. They are triangular, so bands of columns skip many zeros.
        bands = [
            graph("MatMul", graph("Slice", residuals, [0], [end], [2]), self.whitening[:, :end, end - BAND : end])
            for end in range(BAND, self.mean.shape[1] + BAND, BAND)
        ]
        return graph.length(graph("Reshape", graph("Concat", *bands, axis=2), [0, -1]))


def principal_axes(rows: Array, width: int) -> Array:
    """The matrix that takes centred `rows` to their `width` strongest directions, each with unit variance."""
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
    floor = 1e-4 * variances.mean() + 1e-9
    return np.asarray(axes / np.sqrt(np.abs(variances) + floor), np.float32)[:, ::-1][:, :width].copy()


def _inverse_factor(covariance: Array) -> Array:
    factors = np.linalg.cholesky(covariance)
    return np.stack([lapack.strtri(factor.T, lower=0)[0] for factor in factors])


def _blocks(cells: int) -> list[slice]:
    return [slice(start, start + CELLS_AT_ONCE) for start in range(0, cells, CELLS_AT_ONCE)]
