"""Learns to find one part on its background: its place, its turn, and the window round it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.background import JOIN, THUMBNAIL_SIDE
from edged.model.locating.locator import MAX_TURN, PartLocator
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.locating.pyramid import Pyramid
from edged.model.locating.template import Template
from edged.model.manifest import LocatorSpec, PartSpec
from edged_export.framing.alignment import (
    MAX_TURN_ERROR,
    Learnt,
    errors_on_known_moves,
    mean_template,
    pose_statistics,
    split,
)
from edged_export.framing.segmentation import Segmentation, has_edges, segmentations

# Parts are turned back only if that leaves this share, or less, of their mismatch with the template.
TURNING_MUST_LEAVE = 0.85
ROUNDS, MAX_CHECKED = 3, 31
MATCH_ALLOWANCE = 0.03
COVERAGE_SIDE = 128
# The window holds what this share of the good parts cover, and a margin of this share of its size.
COVERED_BY, MARGIN = 0.06, 0.05
# Beyond what good parts show: how much more of a part may be cut off, and how far more may stand out beside it.
CUT_ALLOWANCE, BESIDE_FACTOR, MIN_BESIDE, MAX_BESIDE = 0.025, 1.25, 32, 80
# In a fixture a part is only followed if it lands this far apart, as a share of its own size or in degrees.
FREE_SHIFT, FREE_TURN = 0.2, 20
# Something this small that stands still may be a hole or a logo, with the product all round it.
MAX_MARK_SHARE = 0.15


@dataclass(frozen=True)
class _Alignment:
    template: Template
    poses: list[Pose]
    mismatch: float
    """1 less the correlation with the template, on pictures that it was not made of."""


def learn_part(frames: Sequence[Pyramid]) -> Learnt | None:
    attempts = (_learn(found) for found in segmentations(frames) if len(found.frames) >= 3)
    return next(filter(None, attempts), None)


def _learn(found: Segmentation) -> Learnt | None:
    area = found.frames[0].area
    centres = [Pose(blob.x * area.shape[0], blob.y * area.shape[1], 0) for blob in found.blobs]
    upright, turned = _align(found, centres, MAX_TURN), _align(found, centres, 180)
    any_way_up = turned.mismatch < TURNING_MUST_LEAVE * upright.mismatch - 0.005
    learnt = _describe(found, _laid_flat(found, turned.poses) if any_way_up else upright.poses, turns=True)
    if not any_way_up and errors_on_known_moves(_locator(learnt).pose, split(found.frames)[1]).turn > MAX_TURN_ERROR:
        learnt = _describe(found, centres, turns=False)
    spec = learnt.spec
    free = spec.shift_spread > FREE_SHIFT * min(Window(*spec.window).shape) or spec.turn_spread > FREE_TURN
    # Following the part alone would hide that it sits wrongly in its fixture.
    if found.has_fixture and not free:
        return None
    if _reaches_past_window(learnt, found):
        return None
    return _with_limits(learnt, found)


def _align(found: Segmentation, centres: list[Pose], reach: float) -> _Alignment:
    """Matches each picture to the mean of the others' last match, in a few rounds."""
    fitted, held_out = split(range(len(centres)))
    # The mean of parts that lie any way up is a blur, so those start from the one of median size.
    middling = sorted(fitted, key=lambda at: found.blobs[at].share)[len(fitted) // 2]
    sources = [middling] if reach > MAX_TURN else fitted
    poses = centres
    for number in range(1, ROUNDS + 1):
        last_round = number == ROUNDS
        frames = [found.frames[at] for at in sources]
        masks = [found.masks[at] for at in sources]
        at_poses = [poses[at] for at in sources]
        template = mean_template(frames, at_poses, _window(masks, at_poses, frames[0].area))
        matches = [
            template.find(frame, centre, reach, good_enough=1 if last_round else 0)
            for frame, centre in zip(found.frames, centres, strict=True)
        ]
        sources, poses = fitted, [pose for pose, _ in matches]
    return _Alignment(template, poses, 1 - float(np.mean([matches[at][1] for at in held_out])))


def _coverage(masks: Sequence[Array], poses: Sequence[Pose], area: Window) -> Array:
    """The points that the part covers, as [count, 2] in its own coordinates."""
    reach = []
    for mask, pose in zip(masks, poses, strict=True):
        points = (np.argwhere(mask)[:, ::-1] + 0.5) * np.divide(area.shape, mask.shape[::-1])
        reach.append(np.linalg.norm(points - pose[:2], axis=1).max())
    radius = 1.1 * float(np.quantile(reach, 0.9))
    square, size = Window(-radius, -radius, radius, radius), (COVERAGE_SIDE, COVERAGE_SIDE)
    cuts = [Placement(pose, square).cut(mask, area, size, outside=0) for mask, pose in zip(masks, poses, strict=True)]
    covered = np.mean(np.array(cuts) > 127, axis=0)
    pixel_centres = np.argwhere(covered >= min(COVERED_BY, covered.max()))[:, ::-1] + 0.5
    return np.asarray(pixel_centres * 2 * radius / COVERAGE_SIDE - radius)


def _window(masks: Sequence[Array], poses: Sequence[Pose], area: Window) -> Window:
    points = _coverage(masks, poses, area)
    tight = Window(*map(float, [*points.min(0), *points.max(0)]))
    return tight.grown(max(1, MARGIN * math.sqrt(tight.shape[0] * tight.shape[1])))


def _laid_flat(found: Segmentation, poses: list[Pose]) -> list[Pose]:
    """The same poses, with the part's own axes along the smallest rectangle that holds it."""
    _, (width, height), turn = cv2.minAreaRect(_coverage(found.masks, poses, found.frames[0].area).astype(np.float32))
    turn += 90 if height > width else 0
    return [pose._replace(turn=pose.turn + turn) for pose in poses]


def _describe(found: Segmentation, poses: list[Pose], *, turns: bool) -> Learnt:
    area = found.frames[0].area
    statistics, around = pose_statistics(poses, area), _window(found.masks, poses, area)
    template = mean_template(found.frames, poses, around)
    # Finding the blob has widened each mask.
    outlines = [
        Placement(pose, around).cut(cv2.erode(mask, JOIN), area, template.size, outside=0)
        for mask, pose in zip(found.masks, poses, strict=True)
    ]
    # A part that fills the frame needs no window past the frame's edge.
    x, y, _ = statistics["usual"]
    frame = Window(-x, -y, area.right - x, area.bottom - y).grown(statistics["shift_spread"])
    matches = [template.match(frame, pose, turns=turns)[1] for frame, pose in zip(found.frames, poses, strict=True)]
    usual_match = float(np.quantile(matches, 0.1)) - MATCH_ALLOWANCE
    share = float(np.median([blob.share for blob in found.blobs]))
    is_mark = share < MAX_MARK_SHARE and not statistics["loose"]
    window_if_still = frame if is_mark else around.within(frame)
    spec = LocatorSpec(
        part=PartSpec(
            contrast=found.contrast,
            share=share,
            usual_match=usual_match,
            background_counts=is_mark,
            max_cut=1,
            max_beside=255,
        ),
        turns=turns,
        template_window=around,
        window=around if statistics["loose"] else window_if_still,
        **statistics,
    )
    outline = (np.median(outlines, axis=0) > 127).astype(np.uint8) * 255
    return Learnt(
        spec,
        {
            "template": template.picture,
            "edges": template.edges,
            "background": found.background.picture,
            "outline": outline,
        },
    )


def _reaches_past_window(learnt: Learnt, found: Segmentation) -> bool:
    """Is there an edge that goes with the part and lies outside its window? Then only a piece of it was found."""
    locator, area, window = _locator(learnt), found.frames[0].area, Window(*learnt.spec.template_window)
    around, size = window.grown(max(area.shape) / 2), (2 * THUMBNAIL_SIDE,) * 2
    background = found.background
    differences = [
        Placement(locator.pose(frame), around).cut(
            cv2.absdiff(frame.whole(background.size), background.picture), area, size
        )
        for frame in found.frames[:MAX_CHECKED]
    ]
    inside = Placement(Pose(0, 0, 0), window).paste(np.ones((8, 8), np.uint8), around, size)
    return has_edges(np.median(differences, axis=0).astype(np.uint8), inside == 0)


def _with_limits(learnt: Learnt, found: Segmentation) -> Learnt | None:
    """None if the surroundings of good parts are so busy that a foreign object could hide in them."""
    locator = _locator(learnt)
    cut, beside, part_contrast = [], [], []
    for frame, mask in zip(found.frames, found.masks, strict=True):
        pose, difference = locator.pose(frame), found.background.difference(frame)
        cut.append(locator.share_cut_off(frame, pose))
        beside.append(locator.beside(frame, pose, difference).max())
        part_contrast.append(np.quantile(difference[mask > 0], 0.9))
    middle, high = map(float, np.quantile(beside, [0.5, 0.9]))
    limits = {
        "max_cut": min(1, float(np.quantile(cut, 0.9)) * 2 + CUT_ALLOWANCE),
        "max_beside": max(MIN_BESIDE, BESIDE_FACTOR * high + 2 * (high - middle)),
    }
    if limits["max_beside"] > max(MIN_BESIDE, min(MAX_BESIDE, float(np.median(part_contrast)) / 2)):
        return None
    spec = learnt.spec.model_copy(update={"part": locator.part.model_copy(update=limits)})
    return Learnt(spec, learnt.pictures, found.touches_edge)


def _locator(learnt: Learnt) -> PartLocator:
    assert learnt.spec.part
    return PartLocator(learnt.spec, learnt.spec.part, learnt.pictures)
