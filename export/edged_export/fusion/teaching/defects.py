"""The defects that one product is taught: their features, and where their masks say that they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.view import Crop, View
from edged.parallel import ordered_map
from edged_export.data.samples import stack_outputs
from edged_export.data.survey import PartPicture
from edged_export.fusion.encoders import Encoder
from edged_export.fusion.features import Features
from edged_export.kinds import fair_sample
from edged_export.progress import note, progress

# More defects than this add little. The rest are left to measure on.
MAX_DEFECTS, MAX_PATCHES, ALWAYS_ALLOWED = 300, 400_000, 10
# A patch shows the defect if its share of the mask is at least this much of the largest share.
MIN_MARKED = 0.1


@dataclass(frozen=True)
class Defects:
    parts: list[PartPicture]
    features: Features
    marked: Array
    """[parts, patches]: 1 where the defect may lie."""
    flawed: Array
    """Marks the parts that locating alone fails."""

    @classmethod
    def encode(cls, parts: Sequence[PartPicture], view: View, encoder: Encoder) -> Self | None:
        patches = encoder.grid[0] * encoder.grid[1]
        usable = [part for part in parts if part.has_geometry or not encoder.spec.geometry]
        chosen = fair_sample(usable, max(ALWAYS_ALLOWED, min(MAX_DEFECTS, MAX_PATCHES // patches)))
        if not chosen:
            return None
        if len(chosen) < len(parts):
            note(f"Teaching {len(chosen)} of the {len(parts)} defects; the rest measure the catch")
        session = encoder.session()

        def encode_one(part: PartPicture) -> dict[str, Array] | None:
            try:
                crop, flaw = view.look(part.read())
            except BadInput as error:
                note(f"Not teaching {part.name}: {error}")
                return None
            if flaw and flaw.cause == "absent":
                return None  # there is nothing to see, and it fails as `missing` anyway
            marked = _marked_patches(part, view, crop, encoder.grid)
            return session(crop.sample) | {"marked": marked, "flawed": np.array(flaw is not None)}

        rows = progress(ordered_map(encode_one, chosen), "Encoding defects", len(chosen))
        encoded = {part: row for part, row in zip(chosen, rows, strict=True) if row}
        if not encoded:
            return None
        features = stack_outputs(encoded.values(), len(encoded), np.float16)
        marked, flawed = features.pop("marked"), features.pop("flawed") > 0
        return cls(list(encoded), features, marked, flawed)


def _marked_patches(part: PartPicture, view: View, crop: Crop, grid: tuple[int, int]) -> Array:
    """Every patch, if there is no mask or it marks nothing that the model sees."""
    anywhere = np.ones(grid[0] * grid[1], bool)
    if (mask := part.picture.read_mask(part.size)) is None:
        return anywhere
    area = view.crop(mask.astype(np.float32))
    # Twice the model's size, so that a hairline is not lost between two samples.
    size = 2 * view.size[0], 2 * view.size[1]
    seen = crop.cut.placement.cut(area, view.area, size, outside=0) if crop.cut.placement else area
    shares = cv2.resize(seen, grid[::-1], interpolation=cv2.INTER_AREA).ravel()
    return np.asarray(shares > MIN_MARKED * shares.max()) if shares.any() else anywhere
