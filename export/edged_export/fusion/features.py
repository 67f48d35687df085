"""The patch features that branches are fitted on."""

import numpy as np

from edged.arrays import Array

Features = dict[str, Array]
"""With a row for each picture: `colour`, and perhaps `place`, `shape`, `heights`, `detail`, `tokens` and `visible`.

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
