"""The patch features that branches are fitted on."""

import numpy as np

from edged.arrays import Array

Features = dict[str, Array]
"""By modality (`colour`, and perhaps `place`, `shape` and `tokens`), with the parts along the first axis."""

TRAINING_PATCHES = 80_000


def join(features: Features, modalities: tuple[str, ...]) -> Array:
    return np.concatenate([features[name] for name in modalities], axis=-1)


def some_patches(features: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows of [parts, patches, width], and the part that each came from."""
    chosen = rng.permutation(features.shape[0] * features.shape[1])[:TRAINING_PATCHES]
    parts, patches = np.divmod(chosen, features.shape[1])
    return features[parts, patches], parts
