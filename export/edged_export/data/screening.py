"""A look at every picture as the model will see it, before any is learnt from or measured on."""

from collections.abc import Sequence
from dataclasses import dataclass

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.view import View
from edged.parallel import ordered_map
from edged_export.data import bursts
from edged_export.data.survey import PRECEDENCE, PartPicture
from edged_export.progress import note, progress

FLAWS = {
    "absent": "no part was found in it",
    "cut": "its part is cut by the frame's edge",
    "misplaced": "its part lies far from the others' place",
    "foreign": "something lies beside its part",
}


@dataclass(frozen=True)
class Screening:
    repeats: list[PartPicture]
    """Further frames of a part that another picture shows."""
    flaws: dict[str, str]
    """By digest: why locating alone fails a picture."""

    def name_flawed(self, good: Sequence[PartPicture]) -> list[PartPicture]:
        """Those of these pictures that cannot show a whole good part alone."""
        flawed = [part for part in good if part.digest in self.flaws]
        for part in flawed:
            note(f"Skipping {part.name}: {self.flaws[part.digest]}")
        return flawed


def screen(parts: Sequence[PartPicture], view: View) -> Screening:
    def look(part: PartPicture) -> tuple[Array, str | None] | None:
        try:
            crop, flaw = view.look(part.read())
        except BadInput:  # whoever uses the picture names the cause
            return None
        return bursts.thumbnail(crop.sample), FLAWS[flaw.cause] if flaw else None

    looks = progress(ordered_map(look, parts), "Locating", len(parts))
    seen = {part: found for part, found in zip(parts, looks, strict=True) if found}
    repeats: list[PartPicture] = []
    for defective in (False, True):
        # An operator's mark always counts. By name, because the frames of a burst are neighbours there.
        alike = [part for part in seen if part.defective == defective and part.picture.split != "reviewed"]
        alike.sort(key=lambda part: part.picture.path)
        for group in bursts.groups([seen[part][0] for part in alike]):
            frames = sorted((alike[at] for at in group), key=lambda p: (PRECEDENCE.index(p.picture.split), p.digest))
            repeats += frames[1:]
    if repeats:
        note(f"Further frames of a part that another picture shows, counted once: {len(repeats)}")
    return Screening(repeats, {part.digest: flaw for part, (_, flaw) in seen.items() if flaw})
