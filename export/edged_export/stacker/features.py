"""The stacker's two branches: the features that the graph computes, and their fitted scaling."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import RobustScaler, StandardScaler

from edged.arrays import Array
from edged.model.manifest import InputSpec
from edged.model.session import Session
from edged_export.freezing.graph import Graph
from edged_export.stacker.presets import Preset
from edged_export.stacker.scattering import Scattering

BRANCHES = ("pca", "scattering")
# Keeps the logarithm finite, and well above float32 rounding, on a blank picture.
FLOOR = 1e-4
PCA_VARIANCE = 0.95
MAX_COMPONENTS = 160
SELECTED_COMPONENTS = 50
MAX_PCA_ROWS = 1000
# The median row would lie at 0 but for rounding, and LightGBM splits exactly there.
OFF_ZERO = 1e-3


def freeze_features(graph: Graph, spec: InputSpec, preset: Preset) -> dict[str, str]:
    """Adds the `pixels` input. Gives a row [1, n] per branch, and `cells`: log-scattering [cells, paths]."""
    pixels = graph.input("pixels", np.uint8, [spec.height, spec.width, 1])
    picture = graph("Mul", graph.to_float(graph("Reshape", pixels, [spec.height, spec.width])), 1 / 255)
    block = [preset.shrink] * 2
    small = graph("Reshape", picture, [1, 1, spec.height, spec.width])
    small = graph("AveragePool", small, kernel_shape=block, strides=block)

    scattering = Scattering(spec.height, spec.width, preset.scales, preset.angles, preset.second_order_from)
    paths = scattering.freeze(graph, picture)
    mean = graph("ReduceMean", paths, [1])
    centred = graph("Sub", paths, mean)
    pooled = {
        "mean": mean,
        "maximum": graph("ReduceMax", paths, [1]),
        "deviation": graph("Sqrt", graph("ReduceMean", graph("Mul", centred, centred), [1])),
    }
    row = graph("Reshape", graph("Concat", *(pooled[name] for name in preset.statistics), axis=0), [1, -1])

    def logarithm(value: str) -> str:
        return graph("Log", graph("Add", graph("Abs", value), FLOOR))

    return {
        "pca": graph("Reshape", small, [1, -1]),
        "scattering": logarithm(row),
        "cells": graph("Transpose", logarithm(paths)),
    }


def cells_session(spec: InputSpec, preset: Preset) -> Session:
    """Gives only the `cells` of `freeze_features`."""
    graph = Graph()
    cells = freeze_features(graph, spec, preset)["cells"]
    return Session(graph.serialise({"cells": cells}))


@dataclass(frozen=True)
class Scaling:
    """`row @ matrix + offset`, or `row * matrix + offset` for a vector.

    Computed in float64 and then rounded, so that the graph and the learners see the same float32
    and a row that sits on a tree's split value goes the same way in both.
    """

    matrix: Array
    offset: Array

    @classmethod
    def fit(cls, branch: str, rows: Array, defective: Array, seed: int) -> Self:
        rows = rows.astype(np.float64)
        standard = StandardScaler().fit(rows)
        scale = np.maximum(standard.scale_, 1e-3)
        if branch == "scattering":
            return cls(1 / scale, -standard.mean_ / scale)
        rows = (rows - standard.mean_) / scale
        step = math.ceil(len(rows) / MAX_PCA_ROWS)
        some = rows[::step].astype(np.float32)
        pca = PCA(min(MAX_COMPONENTS, *some.shape), svd_solver="randomized", iterated_power=2, random_state=seed)
        explained = np.cumsum(pca.fit(some).explained_variance_ratio_)
        axes = pca.components_[: np.searchsorted(explained, PCA_VARIANCE) + 1].T.astype(np.float64)
        strength = np.nan_to_num(f_classif(rows @ axes, defective)[0])
        axes = axes[:, np.sort(np.argsort(-strength)[:SELECTED_COMPONENTS])]
        robust = RobustScaler().fit(rows @ axes)
        matrix = axes / scale[:, None] / robust.scale_
        return cls(matrix, OFF_ZERO - standard.mean_ @ matrix - robust.center_ / robust.scale_)

    def __call__(self, rows: Array) -> Array:
        product = rows @ self.matrix if self.matrix.ndim == 2 else rows * self.matrix
        return np.asarray(product + self.offset, np.float32)

    def freeze(self, graph: Graph, row: str) -> str:
        product = graph("MatMul" if self.matrix.ndim == 2 else "Mul", graph.to_double(row), graph.exact(self.matrix))
        return graph.to_float(graph("Add", product, graph.exact(self.offset)))
