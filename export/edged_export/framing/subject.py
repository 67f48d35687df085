"""Works out what the good pictures show: one part, a fixed scene or a texture, and where --roi and --ignore lie."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.locator import make_locator
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.locating.pyramid import Pyramid
from edged.model.view import View
from edged_export.framing import masks
from edged_export.framing.alignment import Learnt
from edged_export.framing.part import learn_part
from edged_export.framing.scene import learn_scene
from edged_export.progress import note

# Pictures whose shapes differ by more were cut out by something else, and have no common place to find.
MAX_ASPECT_RATIO = 1.1
# A region lies on the part if the part covers this share of it.
MIN_SHARE_ON_PART = 0.1


@dataclass(frozen=True)
class Examples:
    """Whole good frames, with the model's bits and channels."""

    pictures: list[Array]
    first: Array
    """The first by name, on which a region or a mask is taken to be drawn."""
    first_path: Path

    def pyramids(self, view: View, hidden: Array | None) -> list[Pyramid]:
        return [Pyramid(view.crop(pixels), view.area, hidden) for pixels in self.pictures]


@dataclass(frozen=True)
class Subject:
    view: View
    """It gives the searched area."""
    learnt: Learnt | None = None
    fixed_mask: Array | None = None
    following_mask: Array | None = None
    drawn_at: Pose | None = None
    """Where the part lay when the following mask was drawn."""

    @classmethod
    def as_it_comes(cls, view: View, ignore: Path | None) -> Self:
        return cls(view, fixed_mask=masks.read_mask(ignore, view) if ignore else None)


def find_subject(examples: Examples, view: View, ignore: Path | None) -> Subject:
    """`view` has the user's region as its searched area."""
    narrowest, widest = view.spec.aspects
    if widest / narrowest > MAX_ASPECT_RATIO:
        return Subject.as_it_comes(view, ignore)
    whole = View(view.spec.model_copy(update={"roi": (0, 0, 1, 1)}))
    region = None if view.area == whole.area else Window(*view.box(*view.spec.frame_size))
    # A region that always holds the whole part says where to look for it, and stays put.
    found = _find_part(examples, view, ignore)
    if found and found.learnt and not (region and found.learnt.touches_edge):
        return found
    if region and (found := _find_part(examples, whole, ignore)) and (following := _narrowed(found, region, examples)):
        return following
    return _find_scene(examples, whole, region, ignore) or Subject.as_it_comes(view, ignore)


def _find_part(examples: Examples, view: View, ignore: Path | None) -> Subject | None:
    mask = masks.read_mask(ignore, view) if ignore else None
    if (learnt := learn_part(examples.pyramids(view, mask))) is None:
        return None
    if mask is None:
        return Subject(view, learnt)
    on_part = np.bitwise_or.reduce(
        [masks.on_the_part(mask, learnt, at, view.area) for at in _poses_drawn_at(examples, view, learnt, mask)]
    )
    if not on_part.any():
        return Subject(view, learnt, fixed_mask=mask)
    fixed = cv2.subtract(mask, on_part) if (mask != on_part).any() else None
    frames = examples.pyramids(view, fixed)
    if (learnt := learn_part(frames)) is None:
        return None
    poses = list(map(make_locator(learnt.spec, learnt.pictures).pose, frames))
    # A mask is there to cover what differs from part to part, which tells what it was drawn on.
    candidates = _poses_drawn_at(examples, view, learnt, fixed)
    drawn_at = max(candidates, key=lambda at: masks.variation_under(on_part, at, learnt, frames, poses))
    where = f"in {examples.first_path}" if drawn_at == candidates[0] else "at its usual place"
    note(f"--ignore follows the part, and is read as drawn on the part {where}")
    return Subject(view, learnt, fixed, on_part, drawn_at)


def _poses_drawn_at(examples: Examples, view: View, learnt: Learnt, hidden: Array | None) -> list[Pose]:
    """The part's pose in the first picture, and its usual one."""
    first = Pyramid(view.crop(examples.first), view.area, hidden)
    return [make_locator(learnt.spec, learnt.pictures).pose(first), Pose(*learnt.spec.usual)]


def _narrowed(found: Subject, region: Window, examples: Examples) -> Subject | None:
    """The same part, inspected only in a region that follows it. None if the region is not on the part."""
    assert found.learnt and found.learnt.spec.part
    learnt = found.learnt
    drawn_at = found.drawn_at or _poses_drawn_at(examples, found.view, learnt, found.fixed_mask)[0]
    part = Placement(drawn_at, Window(*learnt.spec.template_window))
    if np.mean(part.paste(learnt.pictures["outline"], region, (64, 64)) > 0) < MIN_SHARE_ON_PART:
        return None
    note(f"--roi follows the part, and is read as drawn on {examples.first_path}")
    left, top, right, bottom = region
    corners = np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]])
    own = (corners @ np.linalg.inv(drawn_at.matrix()).T)[:, :2]
    window = tuple(map(float, [*own.min(0), *own.max(0)]))
    # The user has said that nothing else counts.
    limits = found.learnt.spec.part.model_copy(update={"max_beside": 255})
    spec = learnt.spec.model_copy(update={"window": window, "part": limits})
    return replace(found, learnt=replace(learnt, spec=spec), drawn_at=drawn_at)


def _find_scene(examples: Examples, whole: View, region: Window | None, ignore: Path | None) -> Subject | None:
    mask = masks.read_mask(ignore, whole) if ignore else None
    if (learnt := learn_scene(examples.pyramids(whole, mask), region)) is None:
        return None
    # Nothing tells a time stamp from a serial number while the camera stands still, so the mask does both.
    return Subject(whole, learnt, mask, mask, Pose(*learnt.spec.usual))
