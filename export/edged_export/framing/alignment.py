"""What learning a part and learning a scene share: templates, statistics of poses, and a check on held-out pictures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edged.arrays import Array
from edged.model.locating.placement import Placement, Pose, Window, turn_between
from edged.model.locating.pyramid import Pyramid
from edged.model.locating.template import TEMPLATE_SIDE, Template, edges
from edged.model.manifest import LocatorSpec
from edged.model.pixels import grey, size_with_area
from edged_export.framing.moves import Move

HELD_OUT_ONE_IN = 3
MOVES_TRIED = 24
# A part is loose if its place varies by this share of the area's longer side, or its turn by this many degrees.
LOOSE_SHIFT, LOOSE_TURN = 0.01, 5
MAX_TURN_ERROR = 2


@dataclass(frozen=True)
class Learnt:
    spec: LocatorSpec
    pictures: dict[str, Array]
    touches_edge: bool = False
    """The part often reaches the edge of the searched area."""


class Errors(NamedTuple):
    """By how much four in five poses missed a known move: as a share of the area's longer side, and in degrees."""

    shift: float
    turn: float


def split(frames: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Those to learn a template from, and those to judge it on."""
    return [one for at, one in enumerate(frames) if at % HELD_OUT_ONE_IN], list(frames[::HELD_OUT_ONE_IN])


def mean_template(frames: Sequence[Pyramid], poses: Sequence[Pose], window: Window) -> Template:
    size = size_with_area(window.shape, TEMPLATE_SIDE)
    cuts = [grey(frame.cut(Placement(pose, window), size)) for frame, pose in zip(frames, poses, strict=True)]
    return Template(_mean(cuts), _mean([edges(cut) for cut in cuts]), window)


def _mean(pictures: Sequence[Array]) -> Array:
    return np.asarray(np.mean(pictures, axis=0).round(), np.uint8)


def pose_statistics(poses: Sequence[Pose], area: Window) -> dict[str, Any]:
    """The fields of a LocatorSpec that say where good parts lie."""
    places, turns = np.array([pose[:2] for pose in poses]), np.array([pose.turn for pose in poses])
    mean_turn = math.degrees(np.angle(np.exp(1j * np.radians(turns)).sum()))
    offsets = np.array([turn_between(mean_turn, turn) for turn in turns])
    centre, middle = np.median(places, axis=0), float(np.median(offsets))
    # Two in three lie within the spread, as they do within a standard deviation.
    shift_spread = float(np.quantile(np.linalg.norm(places - centre, axis=1), 0.68))
    turn_spread, turn_range = map(float, np.quantile(np.abs(offsets - middle), [0.68, 0.95]))
    return {
        "usual": (float(centre[0]), float(centre[1]), mean_turn + middle),
        "shift_spread": shift_spread,
        "turn_spread": turn_spread,
        "turn_range": 180 if turn_range > 60 else 1.5 * turn_range,
        "loose": shift_spread > LOOSE_SHIFT * max(area.shape) or turn_spread > LOOSE_TURN,
    }


def errors_on_known_moves(find_pose: Callable[[Pyramid], Pose], held_out: Sequence[Pyramid]) -> Errors:
    """A locator is only of use if it follows a picture that has been moved."""
    rng, shifts, turns = np.random.default_rng(0), [], []
    for index in range(MOVES_TRIED):
        frame, move = held_out[index % len(held_out)], Move.at_random(rng)
        expected = Pose.of(move.matrix(*frame.area.shape) @ find_pose(frame).matrix())
        found = find_pose(Pyramid(move.apply(frame.pixels), frame.area))
        shifts.append(math.dist(found[:2], expected[:2]) / max(frame.area.shape))
        turns.append(abs(turn_between(found.turn, expected.turn)))
    return Errors(float(np.quantile(shifts, 0.8)), float(np.quantile(turns, 0.8)))
