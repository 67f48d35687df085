"""What the critic learns defects from: the features of patches that a synthetic defect changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged.model.session import Session
from edged.parallel import ordered_map
from edged_export.data.samples import Samples
from edged_export.data.survey import PartPicture
from edged_export.fusion.encoders import Encoder
from edged_export.fusion.features import Features
from edged_export.fusion.synthetic_defects import with_defects
from edged_export.progress import progress

PICTURES_PER_PART, MIN_PICTURES, MAX_PICTURES = 2, 100, 600
# A patch counts as defective when a synthetic defect changed it by this share.
MIN_CHANGE = 0.015


@dataclass(frozen=True)
class SyntheticPatches:
    features: Features
    """[patches, width]"""
    owners: Array
    """The part that each patch came from."""
    colour_changed: Array

    @classmethod
    def make(cls, samples: Samples, encoder: Encoder, session: Session, good: Sequence[PartPicture], seed: int) -> Self:
        def patches_of_picture(index: int) -> Features:
            owner = index * len(good) // count
            rng = np.random.default_rng([seed, index])
            sample, changes = with_defects(
                samples.one(good[owner]), encoder.grid, encoder.tiles, 1 / encoder.slope_gain, rng
            )
            changed = np.sum(list(changes.values()), axis=0) > MIN_CHANGE
            rows = {
                name: values[changed]
                for name, values in session(sample).items()
                if name in ("colour", "shape", "place")
            }
            colour_changed = changes["pixels"][changed] > MIN_CHANGE
            return rows | {"owner": np.full(changed.sum(), owner), "colour_changed": colour_changed}

        count = max(10, min(MAX_PICTURES, max(MIN_PICTURES, PICTURES_PER_PART * len(good))) // encoder.tiles**2)
        pieces = list(progress(ordered_map(patches_of_picture, range(count)), "Making synthetic defects", count))
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        return cls(owners=joined.pop("owner"), colour_changed=joined.pop("colour_changed"), features=joined)

    def of_parts(self, parts: Array) -> Self:
        kept = np.isin(self.owners, parts)
        if not self.colour_changed[kept].any():  # the critic needs something to learn from
            return self
        features = {name: values[kept] for name, values in self.features.items()}
        return type(self)(features, self.owners[kept], self.colour_changed[kept])
