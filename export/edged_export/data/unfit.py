"""Pictures that must not shape a model. One black frame filed as good would teach it to pass a blind camera."""

import math
from collections.abc import Sequence

import numpy as np

from edged_export.data.survey import PartPicture
from edged_export.options import Options
from edged_export.progress import note

# Against the median picture: this many times as dark or flat, or this many bits apart.
BLIND_FACTOR, BITS_APART = 8, 4
# A shape is unfit if so few pictures have an aspect ratio within this factor of it.
SHAPE_FACTOR, SHAPE_SHARE = 1.5, 0.03
# So is a picture with this many times fewer pixels than the median one.
THUMBNAIL_FACTOR = 30


def find_unfit(parts: Sequence[PartPicture], options: Options) -> list[PartPicture]:
    """Among one product's training pictures. Each is named."""
    if not parts:
        return []
    exposure = np.median([part.exposure for part in parts], axis=0)
    depths = [part.bits for part in parts if part.bits]
    bits = None if options.bits or not depths else sorted(depths)[len(depths) // 2]
    aspects = np.sort([part.size[0] / part.size[1] for part in parts])
    usual = sorted((part.size for part in parts), key=math.prod)[len(parts) // 2]
    scanned = sum(part.has_geometry for part in parts) >= len(parts) / 2

    def fault(part: PartPicture) -> str | None:
        aspect = part.size[0] / part.size[1]
        alike = np.ptp(np.searchsorted(aspects, [aspect / SHAPE_FACTOR, aspect * SHAPE_FACTOR]))
        if bits and part.bits and abs(part.bits - bits) >= BITS_APART:
            return f"it uses {part.bits} bits where the others use {bits}; give --bits if that is right"
        if (exposure / BLIND_FACTOR > part.exposure).any():
            return "it is far darker or flatter than the others, as from a blind camera"
        odd_shape = len(parts) >= 10 and alike <= max(1, SHAPE_SHARE * len(parts))
        if odd_shape or math.prod(part.size) * THUMBNAIL_FACTOR < math.prod(usual):
            return f"it is {part.size[0]}x{part.size[1]} where the others are about {usual[0]}x{usual[1]}"
        return "geometry missing" if scanned and not part.has_geometry else None

    unfit = []
    for part in parts:
        if reason := fault(part):
            note(f"Skipping {part.name}: {reason}")
            unfit.append(part)
    return unfit


def name_suspects(parts: Sequence[PartPicture]) -> None:
    for part in parts:
        note(f"Skipping {part.name}: it is very unlike the other good pictures. Is it a defect, or damaged?")
