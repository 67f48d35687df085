"""The whole-picture branch: is everything where it belongs, and does it go with the rest?

Each patch of a bottle with the wrong label is a good patch. But no blend of good pictures has them together.
"""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.features import Features

# A cell is about this many patches a side, or more where the picture would have too many cells.
CELL_SIDE, MAX_CELLS = 3, 144
# Only the strongest features count here.
WIDTH = 64
COMPONENTS, RIDGE = 256, 0.05
INNER_FOLDS = 4
# A feature's usual residual is raised by these shares of its cell's and of the whole picture's.
CELL_PRIOR, PICTURE_PRIOR = 0.3, 0.1


@dataclass(frozen=True)
class WholePicture:
    grid: tuple[int, int]
    on_part: Array
    """[patches, 1]: 0 on the background, whose dust would swamp a coarse cell."""
    mean: Array
    """[cells × width]"""
    axes: Array
    """[components, cells × width]: the ways in which good pictures differ."""
    weights: Array
    """[cells, width]: 1 over the residual that is usual for pictures that the axes were not fitted on."""

    @classmethod
    def fit(cls, good: Features, grid: tuple[int, int], on_part: Array) -> Self:
        counted = on_part.astype(np.float32)[:, None]
        strongest = {"colour": good["colour"][..., :WIDTH]}
        cells = run_nodes(
            lambda graph, ports: {"cells": _freeze_cells(graph, ports["colour"], grid, counted)}, strongest
        )["cells"]
        rows = cells.reshape(len(cells), -1)
        residuals = np.empty_like(rows)
        folds = np.unique(good["owner"], return_inverse=True)[1] % INNER_FOLDS
        for fold in np.unique(folds):
            mean, axes = _blend(rows[folds != fold] if folds.any() else rows)
            centred = rows[folds == fold] - mean
            residuals[folds == fold] = centred - centred @ axes.T @ axes
        usual = np.square(residuals).mean(0).reshape(-1, cells.shape[-1])
        usual += CELL_PRIOR * usual.mean(1, keepdims=True) + PICTURE_PRIOR * usual.mean() + 1e-6
        return cls(grid, counted, *_blend(rows), usual**-0.5)

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        down, across = _poolings(self.grid)
        strongest = graph("Slice", features["colour"], [0], [self.weights.shape[1]], [1])
        cells = _freeze_cells(graph, strongest, self.grid, self.on_part)
        centred = graph("Sub", graph("Reshape", cells, [-1, 1]), self.mean[:, None])
        axes = graph.exact(self.axes)
        explained = graph("MatMul", graph("Transpose", graph("MatMul", axes, centred)), axes)
        residuals = graph(
            "Sub", graph("Reshape", centred, self.weights.shape), graph("Reshape", explained, self.weights.shape)
        )
        coarse = graph("Reshape", graph.length(graph("Mul", residuals, self.weights)), [1, 1, len(down), len(across)])
        fine = graph("Resize", coarse, "", "", [1, 1, *self.grid], mode="linear")
        return {"whole": graph("Reshape", fine, [-1])}


def _freeze_cells(graph: Graph, patches: str, grid: tuple[int, int], on_part: Array) -> str:
    """[patches, width] -> their means in each cell, [rows, columns, width]"""
    down, across = _poolings(grid)
    by_row = graph("MatMul", down, graph("Reshape", graph("Mul", patches, on_part), [grid[0], -1]))
    return graph("MatMul", across, graph("Reshape", by_row, [len(down), grid[1], -1]))


def _poolings(grid: tuple[int, int]) -> list[Array]:
    """For rows and for columns, the matrix [cells, patches] that averages patches into cells."""
    side = max(CELL_SIDE, math.sqrt(grid[0] * grid[1] / MAX_CELLS))
    return [
        cv2.resize(np.eye(count, dtype=np.float32), (count, max(1, round(count / side))), interpolation=cv2.INTER_AREA)
        for count in grid
    ]


def _blend(rows: Array) -> tuple[Array, Array]:
    """The mean, and axes for which `centred @ axes.T @ axes` is the best blend of `rows`, by ridge regression."""
    mean = rows.mean(0)
    centred = rows - mean
    strengths, mixes = np.linalg.eigh((centred @ centred.T).astype(np.float64))
    damped = np.abs(strengths[-COMPONENTS:]) + RIDGE * strengths.mean() + 1e-9
    return mean, np.asarray((mixes[:, -COMPONENTS:] / np.sqrt(damped)).T.astype(np.float32) @ centred)
