"""The features of one product's good parts, with a few copies as a nudged camera would have seen them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged.parallel import ordered_map
from edged_export.data.samples import Samples, stack_outputs
from edged_export.data.survey import PartPicture
from edged_export.framing.moves import nudged
from edged_export.fusion.encoders import Encoder
from edged_export.fusion.features import Features, of_rows
from edged_export.fusion.presets import Preset
from edged_export.fusion.synthetic_patches import SyntheticPatches
from edged_export.options import Options
from edged_export.progress import note, progress

# Features are kept as float16 for this many parts and bytes at most. More good parts add little.
MAX_PARTS, MAX_FEATURE_BYTES = 1000, 1_200_000_000
REDUCTION_PATCHES = 30_000
# This share of the parts get a nudged copy, and all do while there are this few.
NUDGED_SHARE, ALWAYS_NUDGED = 0.5, 40


@dataclass(frozen=True)
class Encoded:
    samples: Samples
    encoder: Encoder
    parts: list[PartPicture]
    features: Features
    """A row for each part, and then one for each nudged copy. `owner` is the row's index into `parts`."""
    synthetic: SyntheticPatches | None

    @classmethod
    def of(cls, good: Sequence[PartPicture], samples: Samples, preset: Preset, options: Options) -> Self:
        rng = np.random.default_rng(options.seed)
        encoder = Encoder.load(samples.view, preset, options.tiles, options.weights)
        first = good[: max(2, REDUCTION_PATCHES // (encoder.grid[0] * encoder.grid[1]))]
        encoder = encoder.fitted(list(samples.map(lambda sample: sample, first, "Fitting the reduction")), preset, rng)
        session = encoder.session()
        row_bytes = 2 * sum(values.size for values in session(samples.one(good[0])).values())
        parts = _within_memory(good, row_bytes * (1 + NUDGED_SHARE if preset.locate else 1))
        copies = min(len(parts), max(ALWAYS_NUDGED, round(NUDGED_SHARE * len(parts)))) if preset.locate else 0
        owners = np.append(np.arange(len(parts)), np.linspace(0, len(parts) - 1, copies).astype(int))

        def encode(row: int) -> dict[str, Array]:
            part = parts[owners[row]]
            if row < len(parts):
                return session(samples.one(part))
            crop, flaw = samples.view.look(nudged(part.read(), np.random.default_rng([options.seed, row])))
            # A part that was pushed out of the frame is not a good one.
            return session(samples.one(part) if flaw else crop.sample)

        rows = progress(ordered_map(encode, range(len(owners))), "Encoding", len(owners))
        features = stack_outputs(rows, len(owners), np.float16) | {"owner": owners}
        synthetic = SyntheticPatches.make(samples, encoder, session, parts, options.seed) if preset.critic else None
        return cls(samples, encoder, parts, features, synthetic)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.features.values())

    def with_copies(self, parts: Array) -> Features:
        return of_rows(self.features, np.flatnonzero(np.isin(self.features["owner"], parts)))


def _within_memory(good: Sequence[PartPicture], part_bytes: float) -> list[PartPicture]:
    room = max(10, min(MAX_PARTS, int(MAX_FEATURE_BYTES / part_bytes)))
    if len(good) <= room:
        return list(good)
    note(f"Fitting on {room} of the {len(good)} good pictures; the rest measure the false-reject rate")
    reviewed = sum(part.picture.split == "reviewed" for part in good)
    return list(good[max(0, reviewed - room // 2) :][:room])  # leaving enough ordinary parts to calibrate on
