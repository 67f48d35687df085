"""From a sensor's depth, with its holes and tilt, to height above the background."""

import cv2
import numpy as np

from edged.arrays import Array

PLANE_POINTS = 1500
PLANE_TRIALS = 48
SATURATED = 65535
# A point is wild if it is this many times as far or near as nearly all others.
WILD_FACTOR = 1.3


def typical_distance(depth: Array) -> float:
    """The median of what the sensor saw, in its own units; 0 if it saw nothing."""
    points = _thinned(depth)
    return float(np.median(np.abs(points[points != 0]))) if points.any() else 0.0


def coverage(depth: Array) -> float:
    """The share of points that are not holes."""
    points = _thinned(depth)
    return np.count_nonzero(points) / points.size


def without_specks(depth: Array) -> Array:
    """Sensors mark a failed point with their largest value, or give a wild one. Such points become holes."""
    points = np.abs(_thinned(depth).astype(np.float32))
    points = np.sort(points[(points != 0) & (points != SATURATED)])
    if not len(points):
        return np.zeros_like(depth)
    nearest, farthest = points[len(points) // 50] / WILD_FACTOR, points[-1 - len(points) // 50] * WILD_FACTOR
    if depth.dtype == np.uint16:
        return np.asarray(depth * ((depth > nearest) & (depth < min(farthest, SATURATED))))
    return np.asarray(depth * ((np.abs(depth) > nearest) & (np.abs(depth) < farthest)))


def relief(depth: Array, size: tuple[int, int]) -> Array:
    """float32 height above the background plane at `size` (width, height), in the units of `depth`.

    Holes take their height from their surroundings, so they are not defects in themselves.
    """
    seen = (depth != 0).astype(np.float32)
    across, down, offset = _background_plane(depth)
    rows, columns = (np.arange(n, dtype=np.float32) for n in depth.shape)
    height = ((down * rows + offset)[:, None] + across * columns - depth) * seen
    method = cv2.INTER_AREA if depth.shape[1] > 1.5 * size[0] else cv2.INTER_LINEAR
    return _fill(cv2.resize(height, size, interpolation=method), cv2.resize(seen, size, interpolation=method))


def _thinned(depth: Array) -> Array:
    step = _step(depth)
    return depth[::step, ::step]


def _step(depth: Array) -> int:
    return max(1, int((depth.size / PLANE_POINTS) ** 0.5))


def _background_plane(depth: Array) -> Array:
    """(per column, per row, offset) by least median of squares, on the rim where the part is not."""
    points = _thinned(depth)
    rim = np.ones(points.shape, bool)
    rim[tuple(slice(length // 6, -length // 6) for length in points.shape)] = False
    seen = points != 0
    rows, columns = np.argwhere(seen & rim if (seen & rim).sum() > 0.1 * rim.sum() else seen).T
    if len(rows) < 3:
        return np.zeros(3, np.float32)
    z = points[rows, columns].astype(np.float64)
    where = np.stack([columns * _step(depth), rows * _step(depth), np.ones(len(z))], axis=1)
    triples = np.random.default_rng(0).integers(len(z), size=(PLANE_TRIALS, 3))
    triples = triples[np.abs(np.linalg.det(where[triples])) > 0.5]
    planes = np.linalg.solve(where[triples], z[triples][..., None])[..., 0]
    misses = np.abs(np.vstack([planes, [0, 0, z.mean()]]) @ where.T - z)
    medians = np.partition(misses, len(z) // 2, axis=1)[:, len(z) // 2]
    on_plane = misses[medians.argmin()] <= 4 * medians.min()
    return np.asarray(np.linalg.lstsq(where[on_plane], z[on_plane])[0], np.float32)


def _fill(weighted: Array, weight: Array) -> Array:
    """Push-pull interpolation: what a level lacks comes from the next coarser one."""
    if min(weight.shape) < 4 or weight.min() > 0.999:
        return np.asarray(weighted / np.maximum(weight, 1e-6))
    coarse_weighted, coarse_weight = cv2.pyrDown(weighted), cv2.pyrDown(weight)
    trust = 1 / np.maximum(coarse_weight, 0.25)
    coarse = _fill(coarse_weighted * trust, coarse_weight * trust)
    return np.asarray(weighted + (1 - weight) * cv2.resize(coarse, weight.shape[::-1]))
