"""What a model needs in order to measure, and whether it can see a defect as small as the limit."""

import math

from edged.errors import BadInput
from edged.model.manifest import MAX_INPUT_SIDE, InputSpec, MillimetreSpec
from edged_export.options import Options

# A defect at the limit must span this many pixels, of the camera and of the model.
MIN_PIXELS = 3


def millimetres(spec: InputSpec, options: Options) -> MillimetreSpec | None:
    if options.mm_per_pixel is None:
        return None
    limit, covered = options.min_defect_mm, max(spec.pixel_covers)
    least = MIN_PIXELS * options.mm_per_pixel * max(1, covered)
    if limit is not None and limit < least * (1 - 1e-9):
        raise BadInput(
            f"--min-defect-mm {limit:g}: this model sees nothing under {math.ceil(100 * least) / 100:g} mm, which is "
            f"{MIN_PIXELS} of its pixels. Give that or more, or {_remedy(spec, options, limit, least)}"
        )
    return MillimetreSpec(per_pixel=options.mm_per_pixel, min_defect=limit)


def _remedy(spec: InputSpec, options: Options, limit: float, least: float) -> str:
    assert options.mm_per_pixel
    if limit < MIN_PIXELS * options.mm_per_pixel:
        return f"use a camera with {limit / MIN_PIXELS:.3g} mm a pixel or less"
    side = math.ceil(1.08 * math.sqrt(spec.width * spec.height) * least / limit / 16) * 16
    if side > MAX_INPUT_SIDE // 2:
        return "inspect less of the frame with --roi"
    tiles = math.ceil(side / 2048)
    return f"train with --size {math.ceil(side / tiles)} --tiles {tiles}"
