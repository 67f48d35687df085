"""The absence branch: has a place lost the edges that every good part has there?

A network finds a bare patch where a small component belongs quite ordinary. This needs parts that have been located.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.features import Features, freeze_patch_maxima

# Detail is measured every CELL pixels, over WINDOW cells a side.
CELL, WINDOW = 8, 3
# Added to the detail, in grey levels, so that noise on a plain face does not count.
FLOOR = 2.0
# Detail always varies by at least this share.
MIN_SPREAD = 0.15


def freeze_detail(graph: Graph, picture: str, height: int, width: int) -> str:
    """Grey levels, row by row -> the logarithm of the edge strength, [height / CELL, width / CELL]."""
    row_pairs = graph("Reshape", picture, [height // 2, 2, width])
    grey = graph("ReduceMean", row_pairs, [1], keepdims=0)
    here, below, beside = (
        graph("Slice", grey, [row, column], [height // 2 - 1 + row, width - 2 + column])
        for row, column in ((0, 0), (1, 0), (0, 2))
    )
    edges = graph("Add", graph("Abs", graph("Sub", below, here)), graph("Abs", graph("Sub", beside, here)))
    by_row = graph("MatMul", _averaging(height // 2 - 1, height // CELL), edges)
    return graph("Log", graph("Add", graph("MatMul", by_row, _averaging(width - 2, width // CELL).T), FLOOR))


@dataclass(frozen=True)
class Absence:
    usual: Array
    spread: Array

    @classmethod
    def fit(cls, good: Features) -> Self:
        detail = good["detail"].astype(np.float32)
        return cls(detail.mean(0), np.sqrt(detail.var(0) + MIN_SPREAD**2))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        lack = graph("Relu", graph("Div", graph("Sub", self.usual, features["detail"]), self.spread))
        return {"absence": freeze_patch_maxima(graph, lack, self.usual.shape)}


def _averaging(length: int, cells: int) -> Array:
    """[cells, length]"""
    in_cells = cv2.resize(np.eye(length, dtype=np.float32), (length, cells), interpolation=cv2.INTER_AREA)
    return cv2.blur(in_cells, (1, WINDOW))
