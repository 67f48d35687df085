"""The dent branch: a smooth dent or bump in the scan, which is too gentle for a network that reads surface normals.

Windows of the height map are sorted into shapes, such as a flat face or a step, and each shape has a Gaussian. A window
scores by how much of its difference from that shape has the form of a dent, against how much has any other form.
Edges and filled holes differ in every way, so they score low.
"""

from dataclasses import dataclass
from typing import Self

import faiss
import numpy as np
from scipy.fft import dct

from edged.arrays import Array
from edged.model.session import Session
from edged_export.freezing.graph import Graph
from edged_export.fusion.features import Features

# The height map has a cell for this many pixels a side. The lengths below are in cells.
CELL = 8
WINDOW, DENT_SIGMA = 13, 2
# A window is described by this many of its lowest frequencies along each side.
FREQUENCIES = 8
MAX_SHAPES, WINDOWS_A_SHAPE, MAX_WINDOWS = 1024, 300, 400_000
PLACE_WEIGHT, SHRINKAGE, NOISE, MIN_OTHER = 0.1, 3e-3, 1e-3, 5.0


@dataclass(frozen=True)
class Dents:
    cells: tuple[int, int]
    centres: Array
    """[shapes, key]"""
    whitening: Array
    """[shapes, width + 1, width]: from a window with a 1 appended to its whitened residual, the dent's part first."""

    @classmethod
    def fit(cls, good: Features, rng: np.random.Generator) -> Self:
        # Not the nudged copies: moving a scan makes its slopes ragged.
        _, originals = np.unique(good["owner"], return_index=True)
        heights = good["heights"][originals]
        cells = heights.shape[1], heights.shape[2]
        count = min(cells[0] * cells[1], max(1, MAX_WINDOWS // len(heights)))
        session = _describing_session(cells, count)
        everywhere = np.indices(cells).reshape(2, -1).T
        found = [
            session({"heights": one.astype(np.float32), "places": rng.permutation(everywhere)[:count]})
            for one in heights
        ]
        keys, windows = (np.concatenate([one[name] for one in found]) for name in ("keys", "windows"))

        faiss.omp_set_num_threads(1)  # of this thread
        shapes = max(1, min(MAX_SHAPES, len(keys) // WINDOWS_A_SHAPE))
        settings = {"niter": 6, "min_points_per_centroid": 1, "max_points_per_centroid": 80}
        clusters = faiss.Kmeans(keys.shape[1], shapes, seed=int(rng.integers(2**31)), **settings)
        clusters.train(keys)
        nearest = clusters.assign(keys)[1]
        # A shape with fewer windows than numbers in a window has no covariance.
        used = np.flatnonzero(np.bincount(nearest) >= min(2 * windows.shape[1], np.bincount(nearest).max()))
        return cls(
            cells,
            np.asarray(clusters.centroids)[used],
            np.array([_whitening(windows[nearest == shape]) for shape in used]),
        )

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        patches = np.indices(self.cells)[:, 1::2, 1::2].reshape(2, -1).T
        keys, windows = _describe(graph, features["heights"], graph.exact(patches), self.cells)
        nearness = graph("Gemm", keys, self.centres.T, -np.square(self.centres).sum(1) / 2)
        matrices = graph("Gather", self.whitening, graph("ArgMax", nearness, axis=1, keepdims=0))
        rows = graph("Unsqueeze", graph("Pad", windows, [0, 0, 0, 1], 1.0), [1])
        residuals = graph("Squeeze", graph("MatMul", rows, matrices), [1])
        dent = graph("Abs", graph("Gather", residuals, 0, axis=1))
        other = graph.length(
            graph("Pad", graph("Slice", residuals, [1], [FREQUENCIES**2], [1]), [0, 0, 0, 1], MIN_OTHER**0.5)
        )
        return {"dent": graph("Div", dent, other)}


def _describing_session(cells: tuple[int, int], count: int) -> Session:
    """`_describe`, for `count` places."""
    graph = Graph()
    heights, places = graph.input("heights", np.float32, cells), graph.input("places", np.int64, [count, 2])
    keys, windows = _describe(graph, heights, places, cells)
    return Session(graph.serialise({"keys": keys, "windows": windows}))


def _describe(graph: Graph, heights: str, places: str, cells: tuple[int, int]) -> tuple[str, str]:
    """For the window round each of `places`: the key that finds its shape, and its low frequencies."""
    half, width = WINDOW // 2, cells[1] + WINDOW - 1
    padded = graph("Reshape", graph("Pad", heights, [half] * 4, mode="edge"), [-1])
    offsets = (np.arange(WINDOW)[:, None] * width + np.arange(WINDOW)).ravel()
    starts = graph("ReduceSum", graph("Mul", places, [width, 1]), [1])
    windows = graph("Gather", padded, graph("Add", starts, offsets))
    # Slopes are flattened, or the height of a step would count for more than where it lies.
    slopes = graph("MatMul", windows, _slopes())
    flattened = graph("Div", slopes, graph("Sqrt", graph("Add", graph("Abs", slopes), 1.0)))
    place = graph("Mul", graph("Sub", graph.to_float(places), np.divide(cells, 2)), PLACE_WEIGHT)
    return graph("Concat", flattened, place, axis=1), graph("MatMul", windows, _frequencies())


def _slopes() -> Array:
    """[window, slopes]: down and across, at every second cell."""
    before, after = np.eye(WINDOW)[:, :-2:2], np.eye(WINDOW)[:, 2::2]
    every_second = np.eye(WINDOW)[:, ::2]
    return np.hstack([np.kron(after - before, every_second), np.kron(every_second, after - before)]) / 4


def _frequencies() -> Array:
    """[window, width]: without the mean, since it does not matter how high a window lies."""
    waves = dct(np.eye(WINDOW), norm="ortho", axis=0)[:FREQUENCIES]
    return np.asarray(np.kron(waves, waves)[1:].T)


def _whitening(windows: Array) -> Array:
    covariance, width = np.cov(windows.T, bias=True), windows.shape[1]
    covariance += (SHRINKAGE * covariance.trace() / width + NOISE) * np.eye(width)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    bell = np.exp(-0.5 * np.square((np.arange(WINDOW) - WINDOW // 2) / DENT_SIGMA))
    dent = np.kron(bell, bell) @ _frequencies() @ whitening
    whitening = whitening @ np.linalg.qr(dent[:, None], mode="complete")[0]  # turns the first axis on to the dent
    return np.vstack([whitening, -windows.mean(0) @ whitening]).astype(np.float32)
