"""Gives a colour frame the depth frame that a second camera took at the same moment."""

import threading
import time
from collections import deque
from itertools import pairwise
from statistics import median_low

from edged.arrays import Array
from edged.config.schema import CameraConfig
from edged.pictures.frame import Frame
from edged.pictures.reading import as_depth
from edged.sources.shot import Shot

KEPT = 32
TOLERANCE_S = 0.1
# A depth frame further away than this share of the camera's period belongs to another moment, or part.
PERIOD_SHARE = 0.6


class DepthBuffer:
    def __init__(self, config: CameraConfig) -> None:
        self._tolerance = config.geometry_wait_ms / 1000 if config.geometry_wait_ms else TOLERANCE_S
        self._shots: deque[Shot] = deque(maxlen=KEPT)
        self._times: deque[float] = deque(maxlen=9)
        self._changed = threading.Condition()

    def add(self, shot: Shot) -> None:
        if shot.frame is not None:
            with self._changed:
                self._shots.append(shot)
                self._times.append(shot.captured)
                self._changed.notify_all()

    def complete(self, frame: Frame, captured: float) -> Frame:
        """`frame` with its depth, or as it is if none came. Raises BadInput if what came is not depth."""
        depth = self._take(captured)
        return frame if depth is None else Frame(frame.pixels, as_depth(depth))

    def _reach(self) -> float:
        periods = [later - earlier for earlier, later in pairwise(self._times)]
        return min(self._tolerance, PERIOD_SHARE * median_low(periods)) if periods else self._tolerance

    def _take(self, captured: float) -> Array | None:
        """The depth frame nearest in time, waiting only while a nearer one could still come. Each is used once."""

        def gap(shot: Shot) -> float:
            return abs(shot.captured - captured)

        with self._changed:
            while True:
                nearest = min(self._shots, key=gap, default=None)
                wait = captured + min(gap(nearest) if nearest else self._tolerance, self._tolerance) - time.monotonic()
                if wait <= 0:
                    break
                self._changed.wait(wait)
            if nearest is None or nearest.frame is None or gap(nearest) > self._reach():
                return None
            while self._shots.popleft() is not nearest:
                pass
            return nearest.frame.pixels
