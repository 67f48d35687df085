"""A memory bank of good patches: its search by faiss in training, and the same as graph nodes."""

from dataclasses import dataclass
from typing import Self

import faiss
import numpy as np
import onnx

from edged.arrays import Array
from edged.errors import EdgedError
from edged.model.session import Session
from edged.parallel import ordered_map
from edged_export.freezing.graph import Graph
from edged_export.fusion.coreset import select_coreset

CANDIDATES_PER_PICK = 32
SELECTION_WIDTH = 128
# The frozen search holds patches × CHUNK distances at a time, whatever the size of the bank.
CHUNK = 4096
# Whitened features may be searched in steps of 1 / ROUNDING_STEPS.
ROUNDING_STEPS = 8
# Of a rounded search, in one chunk. A power of two, because a point's place in its group is stored in a score's bits.
MAX_GROUP_SIZE = 128
BLOCK, CACHED_ROWS = 4096, 256
RIDGE = 0.05
SOLVER_STEPS = 5


@dataclass(frozen=True)
class Bank:
    points: Array
    """[count, width]"""
    owners: Array
    """The part that each point came from."""
    searched: Array
    """The columns along which neighbours are sought."""
    neighbours: int
    """The points are split into this many groups, and each gives its nearest: far faster than a top-k."""
    rounded: bool = False
    """The search sees rounded values, which lets the graph find the nearest by a plain maximum."""

    @classmethod
    def fit(
        cls,
        features: Array,
        owners: Array,
        size: int,
        searched: Array,
        neighbours: int,
        rng: np.random.Generator,
        *,
        rounded: bool = False,
    ) -> Self:
        """`features` is [pictures, patches, width], and `owners` the part that each picture shows."""
        rows = features.reshape(-1, features.shape[2])
        size = max(size // neighbours, 1) * neighbours
        candidates = rng.permutation(len(rows))[: size * CANDIDATES_PER_PICK]
        columns = np.linspace(0, rows.shape[1] - 1, min(SELECTION_WIDTH, rows.shape[1])).astype(int)
        chosen = candidates[select_coreset(rows[candidates].take(columns, 1).astype(np.float32), size, rng)]
        return cls(rows[chosen].astype(np.float32), owners[chosen // features.shape[1]], searched, neighbours, rounded)

    def search(self, rows: Array, owners: Array | None = None) -> Array:
        """Neighbours' indices by faiss. Given `owners`, a row avoids points from its own part, as a new part would."""
        faiss.omp_set_num_threads(1)  # of this thread
        queries, points = self._as_searched(rows), self._as_searched(self.points)
        found = np.empty((len(rows), self.neighbours), np.int64)
        for group in range(self.neighbours):
            members = np.arange(group, len(points), self.neighbours)
            found[:, group] = members[faiss.knn(queries, points[members], 1)[1][:, 0]]
            if owners is not None:
                from_own_part = np.flatnonzero(self.owners[found[:, group]] == owners)
                if len(from_own_part):
                    found[from_own_part, group] = self._nearest_of_another_part(
                        queries[from_own_part], owners[from_own_part], points[members], members
                    )
        return found

    def explain(self, rows: Array, owners: Array) -> tuple[Array, Array]:
        """What `freeze` gives for training rows, as if their own parts were not in the bank."""
        graph = Graph()
        ports = (
            graph.input("rows", np.float32, [-1, rows.shape[1]]),
            graph.input("found", np.int64, [-1, self.neighbours]),
        )
        session = Session(graph.serialise({"residuals": self._freeze_residuals(graph, *ports)}))
        residuals, found = np.empty(rows.shape, np.float32), np.empty((len(rows), self.neighbours), np.int64)

        def of_block(start: int) -> None:
            block = slice(start, start + BLOCK)
            block_rows, block_residuals = rows[block].astype(np.float32), residuals[block]
            near = self.search(block_rows, owners[block])
            found[block] = near
            for first in range(0, len(block_rows), CACHED_ROWS):
                few = slice(first, first + CACHED_ROWS)
                block_residuals[few] = session({"rows": block_rows[few], "found": near[few]})["residuals"]

        list(ordered_map(of_block, range(0, len(rows), BLOCK)))
        return residuals, found

    def freeze(self, graph: Graph, rows: str) -> tuple[str, str]:
        """[patches, width] -> what each patch's neighbours leave unexplained, and their indices."""
        found = self._freeze_search(graph, rows)
        return self._freeze_residuals(graph, rows, found), found

    def require_parity(self, rows: Array) -> None:
        """The frozen search must find neighbours as near as faiss does."""
        graph = Graph()
        found = self._freeze_search(graph, graph.input("rows", np.float32, rows.shape))
        frozen = Session(graph.serialise({"found": graph.to_float(found)}))({"rows": rows})["found"].astype(int)
        queries, points = self._as_searched(rows), self._as_searched(self.points)
        ours, reference = (np.square(queries[:, None] - points[at]).sum((1, 2)) for at in (frozen, self.search(rows)))
        if not np.abs(ours - reference).max() <= 1e-3 * self.neighbours * (1 + np.square(queries).sum(1).max()):
            raise EdgedError("export failed: the graph's search disagrees with faiss")

    def _nearest_of_another_part(self, queries: Array, owners: Array, points: Array, indices: Array) -> Array:
        """Among these `points`, which have these `indices`. If the few nearest are all its own, the first stays."""
        nearest = indices[faiss.knn(queries, points, min(4, len(points)))[1]]
        is_own = self.owners[nearest] == owners[:, None]
        return np.asarray(nearest[np.arange(len(queries)), is_own.argmin(1)])

    def _as_searched(self, rows: Array) -> Array:
        columns = rows.take(self.searched, 1).astype(np.float32)
        return np.round(ROUNDING_STEPS * columns) if self.rounded else columns

    def _freeze_search(self, graph: Graph, rows: str) -> str:
        if len(self.searched) < self.points.shape[1]:
            # Slices are quicker than gathering single columns.
            runs = np.split(self.searched, np.flatnonzero(np.diff(self.searched) != 1) + 1)
            rows = graph("Concat", *(graph("Slice", rows, [run[0]], [run[-1] + 1], [1]) for run in runs), axis=1)
        if self.rounded:
            rows = graph("Round", graph("Mul", rows, float(ROUNDING_STEPS)))
        rows = graph("Pad", rows, [0, 0, 0, 1], 1.0)  # a column of ones is quicker than a bias
        nearness, indices = [], []
        chunk = MAX_GROUP_SIZE * self.neighbours if self.rounded else CHUNK
        for start in range(0, len(self.points), chunk):
            best, place = self._freeze_nearest(graph, rows, self._as_searched(self.points[start : start + chunk]))
            nearness.append(best)
            indices.append(graph("Add", graph("Mul", place, self.neighbours), start + np.arange(self.neighbours)))
        found = graph("Concat", *indices, axis=1)
        if len(indices) > 1:
            found = graph("GatherElements", found, graph("ArgMax", graph("Concat", *nearness, axis=1), axis=1), axis=1)
        return graph("Squeeze", found, [1])

    def _freeze_nearest(self, graph: Graph, rows: str, points: Array) -> tuple[str, str]:
        """Each group's best score, and that point's place in its group: both [patches, 1, groups]."""
        # The patch's own length is the same against every point, so it is left out.
        matrix = np.vstack([points.T, -np.square(points).sum(1) / 2])
        if self.rounded:
            # Whole scores have room for the place in their lowest bits, and ArgMax is not vectorised.
            matrix = MAX_GROUP_SIZE * np.floor(matrix)
            matrix[-1] += np.arange(len(points)) // self.neighbours
        scores = graph("Reshape", graph("MatMul", rows, matrix), [0, -1, self.neighbours])
        if not self.rounded:
            place = graph("ArgMax", scores, axis=1)
            return graph("GatherElements", scores, place, axis=1), place
        best = graph("ReduceMax", scores, [1])
        place = graph("BitwiseAnd", graph("Cast", best, to=onnx.TensorProto.INT64), MAX_GROUP_SIZE - 1)
        # Beyond 64 deviations those bits are rounded away, but any neighbour shows such a patch for a defect.
        return best, graph("Min", place, len(points) // self.neighbours - 1)

    def _freeze_residuals(self, graph: Graph, rows: str, found: str) -> str:
        offsets = graph("Sub", graph("Unsqueeze", rows, [1]), graph("Gather", self.points, found))
        if self.neighbours > 1:
            offsets = graph("MatMul", _freeze_blend(graph, offsets, self.neighbours), offsets)
        return graph("Reshape", offsets, [0, -1])


def _freeze_blend(graph: Graph, offsets: str, count: int) -> str:
    """Weights [patches, 1, count] that sum to 1 and leave the shortest blend of `offsets`.

    A good patch in a new pose lies between its neighbours; a defect does not. The weights are
    proportional to (G + ridge)⁻¹·1 for the offsets' Gram matrix G, found by conjugate gradients.
    """

    # The patches lie along the last axis here. ONNX Runtime is far quicker at a few long rows than at many short ones.
    def total(values: str) -> str:
        """Over the neighbours."""
        return graph("MatMul", np.ones((1, count)), values)

    def dot(left: str, right: str) -> str:
        return graph("Add", total(graph("Mul", left, right)), 1e-12)

    gram = graph("MatMul", offsets, graph("Transpose", offsets, perm=[0, 2, 1]))
    entries, identity = graph("Transpose", graph("Reshape", gram, [0, -1])), np.eye(count).reshape(-1, 1)
    size = graph("Add", graph("MatMul", identity.T / count, entries), 1e-6)
    gram = graph("Reshape", graph("Add", graph("Div", entries, size), RIDGE * identity), [count, count, -1])
    error = direction = graph("Expand", np.ones((count, 1)), graph("Shape", size))
    weights, squared = graph("Mul", error, 0.0), dot(error, error)
    for _ in range(SOLVER_STEPS):
        pushed = graph("Reshape", total(graph("Mul", gram, direction)), [count, -1])
        step = graph("Div", squared, dot(direction, pushed))
        weights = graph("Add", weights, graph("Mul", step, direction))
        error = graph("Sub", error, graph("Mul", step, pushed))
        before, squared = squared, dot(error, error)
        direction = graph("Add", error, graph("Mul", graph("Div", squared, before), direction))
    return graph("Unsqueeze", graph("Transpose", graph("Div", weights, total(weights))), [1])
