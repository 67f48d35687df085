"""A further view of a station that takes no triggers: a part gets the frame nearest in time to its main one."""

import asyncio
from collections import deque
from collections.abc import Callable

from edged.codes import Code, Refusal
from edged.sources.shot import Shot
from edged.stations.model_queue import ModelQueue
from edged.stations.part import Part, Stage
from edged.stations.triggers import Trigger

NO_FRAME = Refusal(Code.NO_FRAME, "no frame within pair_ms of the main camera's")
# Under `presence` a part's main frame is known only some time after it was taken, so frames are kept.
MAX_KEPT, MAX_KEPT_BYTES = 128, 256_000_000
# Frames this close were taken together. Otherwise a nearer one, or a nearer part, gets this long to reach us.
TOGETHER_S, TRANSPORT_S = 0.004, 0.02


class NearestFrame(Trigger):
    """Each frame serves one part, and none that is further from it than another part is."""

    def __init__(
        self, queue: ModelQueue, inspect: Callable[[Part], None], count_dropped: Callable[[], None], reach: float
    ) -> None:
        """`reach` is how many seconds apart the two frames may be."""
        super().__init__(queue, inspect, count_dropped)
        self._reach, self._loop = reach, asyncio.get_running_loop()
        self._shots: deque[Shot] = deque(maxlen=MAX_KEPT)
        self._waiting: deque[tuple[float, Part]] = deque()
        self._part_times: deque[float] = deque(maxlen=MAX_KEPT)
        self._newest = float("-inf")
        self._timer: asyncio.TimerHandle | None = None

    def expect(self, part: Part) -> None:
        """The part has been shown its main frame."""
        if (inspection := part.views.get(self._queue.view)) and part.main.captured is not None:
            inspection.refusal = NO_FRAME
            self._waiting.append((part.main.captured, part))
            self._part_times.append(part.main.captured)
            self._pair()

    def on_shot(self, shot: Shot, started: float) -> None:
        if shot.frame is None:  # a lost frame has no time of its own
            self._count_dropped()
            return
        while len(self._shots) > 2 and len(self._shots) * shot.frame.nbytes > MAX_KEPT_BYTES:
            self._shots.popleft()
        self._shots.append(shot)
        self._newest = shot.captured
        self._pair()

    def _pair(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting:
            at, part = self._waiting[0]
            shot = self._own_shot(at)
            if part.stage is Stage.OPEN:
                if shot is None and self._newest < at:
                    return  # its frame may still be on the way; the deadline ends the wait
                if shot and (certain_at := _certain_at(at, shot)) > self._loop.time():
                    self._timer = self._loop.call_at(certain_at, self._pair)
                    return
                if shot:
                    part.views[self._queue.view].show(shot)
                self._inspect(part)
            self._waiting.popleft()
            while shot and self._shots.popleft() is not shot:
                pass

    def _own_shot(self, at: float) -> Shot | None:
        def is_own(shot: Shot) -> bool:
            gap = abs(shot.captured - at)
            return gap <= self._reach and all(abs(shot.captured - other) >= gap for other in self._part_times)

        return min(filter(is_own, self._shots), key=lambda shot: abs(shot.captured - at), default=None)


def _certain_at(at: float, shot: Shot) -> float:
    """When no nearer frame and no nearer part can come any more."""
    gap = abs(shot.captured - at)
    return 0 if gap <= TOGETHER_S else max(at, shot.captured) + gap + TRANSPORT_S
