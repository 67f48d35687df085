"""A frame with its time, and the ways in which getting one can fail."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edged.arrays import Array
from edged.codes import Code, Refusal
from edged.pictures.frame import Frame

# The most that a camera's clock is believed to lose against ours: 500 parts per million.
CLOCK_DRIFT = 5e-4
# A longer jump in a camera's frame count is a counter that was reset.
MAX_LOST = 1000
# GigE Vision counts up to this, and goes on from 1.
LAST_GIGE_NUMBER = 65535
REPEATED = Refusal(Code.BAD_FRAME, "frame repeats the last one")

Allocator = Callable[[tuple[int, ...], np.dtype], Array]
"""Like `np.empty`. A reader decodes its next frame into what this gives, which saves a copy on the way to the model."""


@dataclass(frozen=True, slots=True)
class Shot:
    frame: Frame | None
    """None for a frame that the camera took but that cannot be used."""
    captured: float
    """On the monotonic clock, which all processes share."""
    problem: Refusal | None = None
    number: int | None = None
    """The camera's own count, where it keeps one."""


def bad_frame(captured: float, reason: str) -> Shot:
    return Shot(None, captured, Refusal(Code.BAD_FRAME, reason))


class CameraError(Exception):
    """Worth trying again."""


class Frozen(CameraError):
    """Frames come, but none that is new."""


class FrameCount:
    """Follows a camera's own numbering of its frames."""

    def __init__(self) -> None:
        self._last: int | None = None

    def lost_before(self, number: int | None) -> int:
        """A frame without a number is taken as the next one."""
        if self._last is None:
            self._last = number
            return 0
        expected = self._last + 1
        self._last = expected if number is None else number
        skipped = self._last - expected
        has_wrapped = skipped < 0 and expected <= LAST_GIGE_NUMBER + MAX_LOST
        if has_wrapped:
            skipped += LAST_GIGE_NUMBER
        return skipped if 0 < skipped <= MAX_LOST else 0


class StreamClock:
    """Turns a stream's timestamps into capture times, so that a frame that sat in a buffer shows its age.

    No frame arrives before it is taken, so the quickest one so far gives the offset between the clocks.
    """

    def __init__(self, start: float | None = None) -> None:
        """`start` is when the stream's clock read zero, if that clock is known to run at our rate."""
        self._offset = math.inf if start is None else start
        self._drift = CLOCK_DRIFT if start is None else 0
        self._last = -math.inf, 0.0

    def captured(self, stamp: float, arrival: float) -> float:
        last_stamp, last_arrival = self._last
        self._last = stamp, arrival
        allowed = self._offset + self._drift * (arrival - last_arrival) if stamp > last_stamp else math.inf
        self._offset = min(arrival - stamp, allowed)
        return stamp + self._offset
