"""From a frame to the placement that the model looks at, and the faults that show without a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.background import Background, largest_blob
from edged.model.locating.placement import Placement, Pose, Window, turn_between
from edged.model.locating.pyramid import Pyramid
from edged.model.locating.template import Template
from edged.model.manifest import LocatorSpec, PartSpec
from edged.model.pixels import above

# What stood still in training is followed this far, as a share of the area's longer side, and in degrees.
MAX_SHIFT, MAX_TURN = 0.12, 16
# A blob under this share of a good part's size is not the part.
MIN_BLOB = 0.2
# One that differs from that size by less than this share may be the whole part.
USUAL_BLOB = 0.1
# How far the origin of a whole part, and of any part, lies from the blob's centre, as a share of the part's length.
USUAL_OFFSET, MAX_OFFSET = 0.05, 0.25
NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True)
class Flaw:
    """Something wrong that the model's window might not show."""

    cause: Literal["absent", "cut", "misplaced", "foreign"]
    where: Array
    """A uint8 mask over the searched area."""
    usual_background: bool = True
    """False if the frame is unlike the background too, as from a blind camera."""


@dataclass(frozen=True, slots=True)
class Location:
    placement: Placement
    """Where the part is. If it is absent, where it belongs."""
    flaw: Flaw | None = None


class SceneLocator:
    """For a camera that may be nudged, looking at something that stands still."""

    def __init__(self, spec: LocatorSpec, pictures: Mapping[str, Array]) -> None:
        self.spec, self._usual = spec, Pose(*spec.usual)
        self._template = Template(pictures["template"], pictures["edges"], Window(*spec.template_window))

    def locate(self, frame: Pyramid) -> Location:
        return Location(Placement(self.pose(frame), Window(*self.spec.window)))

    def pose(self, frame: Pyramid) -> Pose:
        start = self._template.best_shift(frame, self._usual, MAX_SHIFT * max(frame.area.shape))
        pose, correlation = self._template.find(frame, start, MAX_TURN if self.spec.turns else None, good_enough=0)
        # What does not match is shown to the model as it lies, and so is judged to be out of place.
        found = correlation > 0 and _is_within_reach(pose, self.spec, frame.area)
        return pose if found else self._usual


class PartLocator:
    """For one part on a background that is known."""

    def __init__(self, spec: LocatorSpec, part: PartSpec, pictures: Mapping[str, Array]) -> None:
        self.spec, self.part, self._usual = spec, part, Pose(*spec.usual)
        self._template = Template(pictures["template"], pictures["edges"], Window(*spec.template_window))
        self._background, self._outline = Background(pictures["background"]), pictures["outline"]

    def locate(self, frame: Pyramid) -> Location:
        difference = self._background.difference(frame)
        found = largest_blob(difference, self.part.contrast)
        if found is None or found[0].share < MIN_BLOB * self.part.share:
            absent = Flaw("absent", self._outline_at(self._usual, frame), self._background.is_usual(frame))
            return Location(Placement(self._usual, Window(*self.spec.window)), absent)
        blob, (width, height) = found[0], frame.area.shape
        centred = Pose(blob.x * width, blob.y * height, self._usual.turn)
        is_usual_size = abs(blob.share / self.part.share - 1) < USUAL_BLOB
        pose, flaw = self._choose_pose(frame, centred, difference, is_usual_size=is_usual_size)
        return Location(Placement(pose, Window(*self.spec.window)), flaw)

    def pose(self, frame: Pyramid) -> Pose:
        return self.locate(frame).placement.pose

    def beside(self, frame: Pyramid, pose: Pose, difference: Array) -> Array:
        """How far things stand out away from the part. Shadows are too soft to count, and dust is too small."""
        sharp = cv2.min(difference, cv2.morphologyEx(difference, cv2.MORPH_GRADIENT, NEIGHBOURS))
        (columns, rows), (width, height) = self._background.size, frame.area.shape
        corners = Placement(pose, self._template.window).corners()
        in_thumbnail = [(round(x * columns / width - 0.5), round(y * rows / height - 0.5)) for x, y in corners]
        outside = cv2.fillConvexPoly(sharp, np.array(in_thumbnail, np.int32), (0,))
        return cv2.blur(outside, (3, 3))

    def share_cut_off(self, frame: Pyramid, pose: Pose) -> float:
        seen = frame.seen(Placement(pose, self._template.window), self._template.size)
        return 0 if seen is None else 1 - cv2.mean(seen, self._outline)[0] / 255

    def _choose_pose(
        self, frame: Pyramid, centred: Pose, difference: Array, *, is_usual_size: bool
    ) -> tuple[Pose, Flaw | None]:
        """The template's match, or else the blob's centre, which is less exact but cannot be far wrong."""
        reach = self.spec.turn_range + MAX_TURN if self.spec.turns else None
        matched, correlation = self._template.find(frame, centred, reach, self.part.usual_match)
        offset = math.dist(matched[:2], centred[:2]) / max(self._template.window.shape)
        if offset >= MAX_OFFSET:  # a damaged part can lead the match astray
            return centred, self._flaw(frame, centred, difference)
        flaw = self._flaw(frame, matched, difference)
        # A part with few edges can match in a wrong place, and then seems cut, or to have something beside it.
        is_doubtful = is_usual_size and (offset > USUAL_OFFSET or correlation == 0)
        if flaw and is_doubtful and self._flaw(frame, centred, difference) is None:
            return centred, None
        return matched, flaw

    def _flaw(self, frame: Pyramid, pose: Pose, difference: Array) -> Flaw | None:
        if self.share_cut_off(frame, pose) > self.part.max_cut:
            return Flaw("cut", self._outline_at(pose, frame))
        if not self.spec.loose and not _is_within_reach(pose, self.spec, frame.area):
            return Flaw("misplaced", self._outline_at(pose, frame))
        beside = self.beside(frame, pose, difference)
        if beside.max() > self.part.max_beside:
            return Flaw("foreign", above(beside, max(self.part.max_beside, beside.max() / 2)))
        return None

    def _outline_at(self, pose: Pose, frame: Pyramid) -> Array:
        pasted = Placement(pose, self._template.window).paste(self._outline, frame.area, self._background.size)
        return above(pasted, 0)


Locator = SceneLocator | PartLocator


def make_locator(spec: LocatorSpec, pictures: Mapping[str, Array]) -> Locator:
    return PartLocator(spec, spec.part, pictures) if spec.part else SceneLocator(spec, pictures)


def _is_within_reach(pose: Pose, spec: LocatorSpec, area: Window) -> bool:
    usual = Pose(*spec.usual)
    shift, turn = math.dist(pose[:2], usual[:2]), abs(turn_between(usual.turn, pose.turn))
    return shift <= 3 * spec.shift_spread + MAX_SHIFT * max(area.shape) and turn <= spec.turn_range + MAX_TURN
