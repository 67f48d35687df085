"""Finds the like parts in pictures of whole trays, without being told how many there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

import cv2
import numpy as np
from scipy.signal import find_peaks

from edged.arrays import Array
from edged.model.pixels import rim, size_of

# A part shows in at least this share of the trays at each of its pixels, however it lies.
COVERED_BY = 0.15
CONTRAST_SHARES, MIN_CONTRAST = (0.6, 1.0, 0.3, 1.5), 8
# Like parts have about the same area, and their pictures correlate by this much.
MAX_AREA_RATIO, MIN_LIKENESS = 1.6, 0.6
MIN_PART_PIXELS, MIN_PITCH = 20, 6
# A pocket is up to this many times as large as its part, where the neighbours leave room.
MAX_ROOM = 1.6
# A shorter repeat counts if it is nearly as good as the best, which may be a multiple of it.
NEARLY_AS_GOOD = 0.8
# A row fills the picture if it is within this share of a pocket of doing so.
NEARLY_FILLED = 0.25


@dataclass(frozen=True)
class Layout:
    """In the pixels of the pictures."""

    centres: Array
    """[count, 2], in reading order."""
    size: Array
    """Each pocket's width and height."""


def layouts(pictures: Sequence[Array]) -> list[Layout]:
    """The ways in which the aligned uint8 pictures show like parts, the likeliest first. There are two at most."""
    stack = np.array([np.atleast_3d(picture) for picture in pictures], np.float32)
    median = np.median(stack, axis=0)
    # Parts that turn or stray are a blur in the median, and show in how the trays differ.
    features = cv2.GaussianBlur(np.dstack([median, 2 * np.abs(stack - median).mean((0, 3))]), (0, 0), 1.2)
    by_blobs = []
    for background in (np.median(rim(median), axis=0), np.median(median, axis=(0, 1))):
        differences = np.quantile(np.abs(stack - background).max(3), 1 - COVERED_BY, axis=0).astype(np.uint8)
        otsu = cv2.threshold(differences, 0, 255, cv2.THRESH_OTSU)[0]
        for share in CONTRAST_SHARES:
            by_blobs.append(_of_blobs(differences > max(MIN_CONTRAST, share * otsu), features))
    lattice = _of_lattice(features)
    found = [layout for layout in (*by_blobs, lattice) if layout]
    if not found:
        return []
    # At one level or another, two blobs run together or one is too faint. The count that most levels give is right.
    count = mode(len(layout.centres) for layout in found)
    likeliest = next(layout for layout in found if len(layout.centres) == count)
    # Blobs may also be the two halves of a part, or the gaps between parts that touch. The repeat is then right.
    return [likeliest, lattice] if lattice else [likeliest]


def _of_blobs(mask: Array, features: Array) -> Layout | None:
    """Parts that stand apart on a plain background, in any arrangement."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8), anchor=(0, 0))
    outlines, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = np.array([cv2.boundingRect(outline) for outline in outlines], float).reshape(-1, 4)
    areas = boxes[:, 2] * boxes[:, 3]
    if not (areas >= MIN_PART_PIXELS).any():
        return None
    boxes = boxes[areas >= max(MIN_PART_PIXELS, areas.max() / MAX_AREA_RATIO)]
    centres, size = boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(0)
    if len(centres) < 2 or not _are_alike(features, centres, 1.2 * size).all():
        return None
    return _layout(centres, _with_room(centres, size), features)


def _of_lattice(features: Array) -> Layout | None:
    """Parts in rows and columns, even where they touch or lie in visible pockets."""
    edges = np.sum([np.abs(cv2.Sobel(features, cv2.CV_32F, *order)) for order in ((1, 0), (0, 1))], axis=(0, 3))
    (xs, width), (ys, height) = _repeats(features, edges), _repeats(features.transpose(1, 0, 2), edges.T)
    centres, size = np.array([(x, y) for y in ys for x in xs]), np.array([width, height])
    centres = centres[_are_alike(features, centres, 0.9 * size)]
    return _layout(centres, size, features) if len(centres) > 1 else None


def _repeats(features: Array, edges: Array) -> tuple[Array, float]:
    """The centres of what repeats from left to right, and its width. If nothing does, one that spans the picture."""
    width = features.shape[1]
    centred = features - features.mean(1, keepdims=True)
    likeness = np.array([_correlation(centred[:, shift:], centred[:, :-shift]) for shift in range(1, 2 * width // 3)])
    peaks = [at for at in find_peaks(likeness, height=0.35, prominence=0.2)[0] if at >= MIN_PITCH]
    if not peaks:
        return np.array([width / 2]), width
    best = next(at for at in peaks if likeness[at] >= NEARLY_AS_GOOD * likeness[peaks].max())
    pitch = best + 1 + _offset_of_peak(*likeness[best - 1 : best + 2])
    count = int(width / pitch + NEARLY_FILLED)
    spare = width - count * pitch
    if spare < NEARLY_FILLED * pitch:
        return spare / 2 + pitch * (np.arange(count) + 0.5), pitch
    # With room to spare, pockets meet where there is least to see, and near the middle if that is not clear.
    edge_strength, starts = cv2.GaussianBlur(edges.mean(0)[None], (0, 0), pitch / 16)[0], np.linspace(0, spare, 41)
    edges_on_seams = np.interp(
        starts[:, None] + pitch * np.arange(count + 1), np.arange(width) + 0.5, edge_strength
    ).mean(1)
    start = starts[np.argmin(edges_on_seams / (edge_strength.mean() + 1e-6) + np.abs(starts - spare / 2) / pitch)]
    return start + pitch * (np.arange(count) + 0.5), pitch


def _offset_of_peak(before: float, here: float, after: float) -> float:
    """Where the parabola through three neighbouring values has its peak, counted from the middle one."""
    return 0.5 * (before - after) / (before - 2 * here + after - 1e-9)


def _are_alike(features: Array, centres: Array, size: Array) -> Array:
    shape = tuple(np.maximum(size, 2).astype(int).tolist())
    cells = np.array(
        [[cv2.getRectSubPix(plane, shape, (x - 0.5, y - 0.5)) for plane in cv2.split(features)] for x, y in centres]
    )
    cells -= cells.mean((2, 3), keepdims=True)
    return np.array([_correlation(cell, np.median(cells, axis=0)) > MIN_LIKENESS for cell in cells])


def _with_room(centres: Array, part_size: Array) -> Array:
    """The largest pocket that overlaps no neighbour's."""
    gaps, size = np.abs(centres[:, None] - centres)[np.triu_indices(len(centres), 1)], part_size.copy()
    for room in np.linspace(1, MAX_ROOM, 60):
        for side in (0, 1):
            larger = np.where(np.arange(2) == side, room * part_size, size)
            size = larger if (gaps >= larger).any(1).all() else size
    return size


def _layout(centres: Array, size: Array, features: Array) -> Layout:
    by_height = centres[np.argsort(centres[:, 1], kind="stable")]
    rows = np.cumsum(np.diff(by_height[:, 1], prepend=by_height[0, 1]) > size[1] / 3)
    return Layout(by_height[np.lexsort((by_height[:, 0], rows))], np.minimum(size, size_of(features)))


def _correlation(first: Array, second: Array) -> float:
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
