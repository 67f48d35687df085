"""The patch features that branches are fitted on."""

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph

Features = dict[str, Array]
"""With a row for each picture: `colour`, and whatever else `Encoder.freeze` gives.

In training `owner` is the part that each picture shows.
"""

TRAINING_PATCHES = 80_000


def join(features: Features, modalities: tuple[str, ...]) -> Array:
    return np.concatenate([features[name] for name in modalities], axis=-1)


def of_rows(features: Features, rows: Array) -> Features:
    return {name: values[rows] for name, values in features.items()}


def some_patches(features: Array, owners: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows of [pictures, patches, width], and the part that each came from."""
    chosen = rng.permutation(features.shape[0] * features.shape[1])[:TRAINING_PATCHES]
    pictures, patches = np.divmod(chosen, features.shape[1])
    return features[pictures, patches], owners[pictures]


def freeze_patch_maxima(graph: Graph, cells: str, shape: tuple[int, ...]) -> str:
    """From a map with 2 × 2 cells a patch to one of [patches]."""
    by_patch = graph("ReduceMax", graph("Reshape", cells, [shape[0] // 2, 2, shape[1] // 2, 2]), [1, 3])
    return graph("Reshape", by_patch, [-1])
