"""Lengths in millimetres, and the limit under which a blemish fails no part."""

from collections.abc import Callable
from dataclasses import replace

from edged.model.blemishes import Blemish, BlemishFinder, painted_out
from edged.model.finding import Finding
from edged.model.heat import Region
from edged.model.kinds import MISSING
from edged.model.manifest import InputSpec, MillimetreSpec
from edged.model.view import View
from edged.pictures.frame import Frame

# Pieces that are closer than this share of the limit are one blemish, as with a broken scratch.
GAP_SHARE = 0.5


def measured(
    finding: Finding, frame: Frame, view: View, spec: MillimetreSpec, judge: Callable[[Frame], Finding]
) -> Finding:
    """For a failed part.

    A short measure alone passes nothing, since it may be of a speck on a long, faint scratch. The small blemishes
    are painted out, and the part passes only if the model then finds nothing.
    """
    scale = _mm_per_pixel(spec, view.spec, frame)
    finder = BlemishFinder(view, frame, finding.placement, gap=GAP_SHARE * (spec.min_defect or 0) / scale)
    blemishes = list(map(Blemish.of_region if finding.is_flawed else finder.find, finding.regions))
    regions: list[Region] = [
        {**region, "length_mm": round(blemish.length * scale, 2)}
        for region, blemish in zip(finding.regions, blemishes, strict=True)
    ]
    limit = 0 if finding.kind == MISSING else spec.min_defect or 0
    if all(blemish.outline is not None and blemish.length * scale < limit for blemish in blemishes):
        without = judge(painted_out(frame, blemishes))
        if without.verdict == "pass":
            return without
    return replace(finding, regions=regions)


def _mm_per_pixel(spec: MillimetreSpec, trained: InputSpec, frame: Frame) -> float:
    """A camera at another resolution sees the same field. Pictures of varying shape are cuttings at one scale."""
    is_cutting = trained.aspects[1] > 1.02 * trained.aspects[0]
    return spec.per_pixel * (1 if is_cutting else trained.frame_size[0] / frame.size[0])
