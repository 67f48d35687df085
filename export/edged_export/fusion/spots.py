"""The spot branch, for a texture: is a place brighter or darker than all round it, by far more than on good parts?

Where the grain varies widely, a network finds even a white dot only a little odd.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.features import Features, freeze_patch_maxima

# A cell of this many pixels a side is compared with the four that lie REACH cells away.
CELL, REACH = 8, 3
# A place's own usual contrast counts once, and the whole surface's this many times.
POOLED_WEIGHT = 4
# In grey levels. On a very even surface, a contrast under this is left to the other branches.
MIN_USUAL = 2.0
FAR_BELOW_BLACK = -1000.0


def freeze_contrast(graph: Graph, picture: str, height: int, width: int) -> str:
    """Grey levels, row by row -> by how many grey levels each cell stands out, [height / CELL, width / CELL]."""
    rows, columns = height // CELL, width // CELL
    by_row = graph("ReduceMean", graph("Reshape", picture, [rows, CELL, width]), [1])
    cells = graph("ReduceMean", graph("Reshape", by_row, [rows, columns, CELL]), [2], keepdims=0)

    def above_all_sides(levels: str) -> str:
        padded = graph("Pad", levels, [REACH] * 4, FAR_BELOW_BLACK)
        starts = ((0, REACH), (2 * REACH, REACH), (REACH, 0), (REACH, 2 * REACH))
        sides = (graph("Slice", padded, [top, left], [top + rows, left + columns]) for top, left in starts)
        return graph("Sub", levels, graph("Max", *sides))

    return graph("Max", above_all_sides(cells), above_all_sides(graph("Neg", cells)), 0.0)


@dataclass(frozen=True)
class Spots:
    usual: Array

    @classmethod
    def fit(cls, good: Features) -> Self:
        squares = np.square(good["contrast"].astype(np.float32))
        return cls(np.maximum(np.sqrt(squares.mean(0) + POOLED_WEIGHT * squares.mean()), MIN_USUAL))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        return {"spot": freeze_patch_maxima(graph, graph("Div", features["contrast"], self.usual), self.usual.shape)}
