"""Finds frames that show the same part. Counted apart, they would vouch for each other and flatter every figure."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from edged.arrays import Array
from edged.model.pixels import grey, resize
from edged.model.view import Sample

SIDE = 64
LEVELS_IN_THE_DISTANCE = 2000
# Frames are compared in runs of this many, so that the time grows no faster than their number.
RUN = 1500
# Two frames of one part differ nowhere by more grey levels than this, and other parts differ this many times as much.
MAX_DIFFERENCE, MIN_GAP = 24, 1.8
# Fewer groups than this are variants of a product, such as its colours.
MIN_GROUPS = 8


def thumbnail(sample: Sample) -> Array:
    """From the picture as the model sees it, so that a part that moved between two frames is still the same."""
    planes = [resize(grey(sample["pixels"]), (SIDE, SIDE))]
    if "geometry" in sample:
        planes.append(cv2.convertScaleAbs(resize(sample["geometry"], (SIDE, SIDE)), alpha=LEVELS_IN_THE_DISTANCE))
    return np.concatenate(planes).ravel()


def groups(thumbnails: Sequence[Array]) -> Iterator[Array]:
    """The indices of each part's frames."""
    for start in range(0, len(thumbnails), RUN):
        run = thumbnails[start : start + RUN]
        shared = min(map(len, run))  # some may lack their geometry
        labels = _labels(np.array([one[:shared] for one in run], np.float32))
        yield from (start + np.flatnonzero(labels == label) for label in np.unique(labels))


def _labels(rows: Array) -> Array:
    """Links each frame to its nearest others, and keeps the links below the highest clear gap in their lengths."""
    centred = rows - rows.mean(0)
    products = (centred @ centred.T).astype(np.float64)
    distances = np.maximum(np.diag(products) + np.diag(products)[:, None] - 2 * products, 0) + 1
    first, second = minimum_spanning_tree(np.triu(distances, 1)).nonzero()
    # The largest difference, not the mean, so that a small mark makes another part. The 1 is rounding.
    differences = np.abs(rows[first] - rows[second]).max(1, initial=0) + 1
    lengths = np.sort(differences)
    links = np.arange(1, len(lengths))
    gaps = (lengths[1:] > MIN_GAP * lengths[:-1]) & (lengths[:-1] <= MAX_DIFFERENCE) & (len(rows) - links >= MIN_GROUPS)
    kept = differences <= lengths[:-1][gaps].max(initial=0)
    graph = coo_array((np.ones(kept.sum()), (first[kept], second[kept])), shape=distances.shape)
    return np.asarray(connected_components(graph, directed=False)[1])
