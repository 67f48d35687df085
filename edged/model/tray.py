"""A frame with several like parts: where each pocket lies, and one finding from those of all the pockets."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import cv2
import numpy as np

from edged.arrays import Array
from edged.codes import Code
from edged.model.finding import Finding, Pocket, combine
from edged.model.heat import MAX_REGIONS, Heat, Region
from edged.model.kinds import MISSING
from edged.model.locating.placement import Pose
from edged.model.locating.pyramid import Pyramid
from edged.model.manifest import TraySpec
from edged.model.pixels import Size, size_of, size_with_area
from edged.model.view import View
from edged.pictures.frame import Frame

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in the frame's pixels."""

# The tray as a whole is followed on a picture of about this many pixels a side.
FOLLOWED_SIDE = 256
# A picture is halved several times as fast if its sides stay even.
QUICK_SIZE_STEP, QUICK_SIZES_FROM = 8, 256
# The map of a whole tray has about this many cells a side for each pocket.
POCKET_MAP_SIDE = 32


class Tray:
    def __init__(self, spec: TraySpec, view: View) -> None:
        """`view` is of the whole frame."""
        self.spec, self.view = spec, view

    def pockets(self, frame: Frame) -> tuple[list[Box], Pose | None]:
        """In reading order, and where the tray lay. Raises UnfitFrame."""
        self.view.check_shape(*frame.size)
        pose = self._pose(frame)
        return self.boxes(pose or Pose(0, 0, 0), frame.size), pose

    def boxes(self, pose: Pose, frame_size: Size) -> list[Box]:
        """They stay upright and inside the frame. Each pocket's own locator does the rest."""
        left, top, right, bottom = self.view.box(*frame_size)
        scale = np.divide((right - left, bottom - top), self.view.area.shape)
        centres = np.c_[self.spec.centres, np.ones(len(self.spec.centres))] @ pose.matrix()[:2].T * scale + (left, top)
        wanted = np.multiply(self.spec.pocket_size, scale)
        step = np.where(wanted > QUICK_SIZES_FROM, QUICK_SIZE_STEP, 1)
        size = np.clip(np.round(wanted / step) * step, 1, frame_size)
        corners = np.clip(np.round(centres - size / 2), 0, frame_size - size)
        return [tuple(box) for box in np.c_[corners, corners + size].astype(int).tolist()]

    def _pose(self, frame: Frame) -> Pose | None:
        if self.view.locator is None:
            return None
        pixels = self.view.crop(frame.pixels)
        small = cv2.resize(pixels, min(size_of(pixels), size_with_area(size_of(pixels), FOLLOWED_SIDE)))
        return self.view.locator.pose(Pyramid(self.view.as_model_pixels(small), self.view.area))


def cut_pocket(frame: Frame, box: Box) -> Frame:
    def cut(array: Array) -> Array:
        left, top, right, bottom = np.round(box * np.tile(np.divide(size_of(array), frame.size), 2)).astype(int)
        return array[top:bottom, left:right]

    return Frame(cut(frame.pixels), None if frame.depth is None else cut(frame.depth))


def join_pockets(findings: Sequence[Finding], boxes: Sequence[Box], frame_size: Size, flaw_score: float) -> Finding:
    """Each of `findings` is in its own pocket's coordinates."""
    # Where the camera sees other parts well, a pocket with nothing to see in it is empty.
    if any(finding.score is not None for finding in findings):
        findings = [
            _empty(one, box, flaw_score) if one.code is Code.IMAGE_UNHEALTHY else one
            for one, box in zip(findings, boxes, strict=True)
        ]
    worst = combine(sorted(findings, key=lambda finding: -(finding.score or 0)))
    regions = [_moved(region, box) for one, box in zip(findings, boxes, strict=True) for region in one.regions]
    brightness = [finding.brightness for finding in findings if finding.brightness]
    return replace(
        worst,
        regions=sorted(regions, key=lambda region: -region["score"])[: max(MAX_REGIONS, len(boxes))],
        stored_heat=_joined_heat(findings, boxes, frame_size),
        brightness=median(brightness) if brightness else None,
        parts=[
            Pocket(verdict=one.verdict, score=one.score, kind=one.kind, x=x, y=y, width=right - x, height=bottom - y)
            for one, (x, y, right, bottom) in zip(findings, boxes, strict=True)
        ],
    )


def _empty(finding: Finding, box: Box, score: float) -> Finding:
    whole = Region(x=0, y=0, width=box[2] - box[0], height=box[3] - box[1], score=score)
    return Finding("fail", score=score, threshold=finding.threshold, kind=MISSING, regions=[whole])


def _moved(region: Region, box: Box) -> Region:
    return {**region, "x": region["x"] + box[0], "y": region["y"] + box[1]}


def _joined_heat(findings: Sequence[Finding], boxes: Sequence[Box], frame_size: Size) -> Heat | None:
    heats = [(heat, box) for finding, box in zip(findings, boxes, strict=True) if (heat := finding.heat)]
    if not heats:
        return None
    left, top, right, bottom = boxes[0]
    scale = POCKET_MAP_SIDE / ((right - left) * (bottom - top)) ** 0.5
    width, height = (max(1, round(length * scale)) for length in frame_size)
    values = np.full((height, width), min(float(heat.values.min()) for heat, _ in heats), np.float32)
    for heat, box in heats:
        left, top, right, bottom = (round(scale * one) for one in np.add(heat.box, box[:2] * 2).tolist())
        if (place := values[top:bottom, left:right]).size:
            np.maximum(place, cv2.resize(heat.values, size_of(place)), out=place)
    return Heat(values, (0, 0, *frame_size), heats[0][0].threshold)
