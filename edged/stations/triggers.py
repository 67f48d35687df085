"""Which frames are parts: one class for each kind of `trigger`."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from edged.config.schema import StationConfig
from edged.sources.presence import Presence
from edged.sources.shot import Shot
from edged.stations.desk import Desk
from edged.stations.part import OVERLOADED, Part

MAX_QUEUED_BYTES = 256_000_000
NO_FRAME = "no frame within window_ms of the trigger"


@dataclass
class Workplace:
    """What a station lends to its trigger."""

    desk: Desk
    new_part: Callable[[str, float], Part]
    count_dropped: Callable[[], None]
    model_time: Callable[[], float]
    """How long an inspection has lately taken."""
    needs_geometry: Callable[[], bool]
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    """Ids for parts that bring none."""


class Trigger:
    """A queue of parts with their frames, between the camera's thread and the model's."""

    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._queue: deque[Part] = deque()
        self._changed = threading.Condition()
        self._idle = False

    def on_shot(self, shot: Shot) -> None:
        raise NotImplementedError

    def wait_until_idle(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._idle and not self._queue, timeout)

    def take(self, timeout: float) -> Part | None:
        """The next part to inspect, open at the desk."""
        with self._changed:
            if not self._queue:
                self._idle = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue, timeout)
            waited, self._idle = self._idle, False
            part = self._queue.popleft() if self._queue else None
            others = bool(self._queue)
        return part if part and self._is_worth_inspecting(part, waited, others) else None

    def _is_worth_inspecting(self, part: Part, waited: bool, others: bool) -> bool:
        # Under overload, a result that would be late anyway must not make the next one late too.
        if others and self._would_be_late(part):
            part.excuse = OVERLOADED
            return False
        return self._place.desk.is_open(part)

    def _would_be_late(self, part: Part) -> bool:
        return time.monotonic() + 1.2 * self._place.model_time() > part.due

    def _numbered(self, shot: Shot, started: float) -> Part:
        part = self._place.new_part(str(next(self._place.numbers)), started)
        part.show(shot)
        return part

    def _enqueue(self, part: Part) -> None:
        desk = self._place.desk
        with self._changed:
            while self._queue and not desk.is_open(self._queue[0]):
                self._queue.popleft()
            if part.frame and self._queue and len(desk) * part.frame.nbytes > MAX_QUEUED_BYTES:
                part.frame, part.excuse = None, OVERLOADED
            else:
                self._queue.append(part)
                self._changed.notify_all()


class NewestFrame(Trigger):
    """`none`: whenever the model is free it gets the newest frame."""

    def on_shot(self, shot: Shot) -> None:
        with self._changed:
            if shot.frame is None or self._queue:
                self._place.count_dropped()
            if shot.frame is not None:
                self._queue = deque([self._numbered(shot, shot.captured)])
                self._changed.notify_all()

    def _is_worth_inspecting(self, part: Part, waited: bool, others: bool) -> bool:
        if not waited and self._would_be_late(part):  # it aged while the model was busy; the next will be fresh
            self._place.count_dropped()
            return False
        return self._place.desk.open(part)


class EveryFrame(Trigger):
    """`camera`: the sensor fired the camera, so each frame is a part, even one that never arrived."""

    def on_shot(self, shot: Shot) -> None:
        part = self._numbered(shot, shot.captured)
        if self._place.desk.open(part):
            self._enqueue(part)


class PartsInView(Trigger):
    """`presence`: the deadline counts from the frame that shows which frame was the part's best."""

    def __init__(self, place: Workplace, config: StationConfig) -> None:
        super().__init__(place)
        self._presence = Presence(config.presence_contrast, config.presence_area)

    def on_shot(self, shot: Shot) -> None:
        if shot.frame is None:
            self._place.count_dropped()
        for best in self._presence.observe(shot):
            if self._place.desk.open(part := self._numbered(best, shot.captured)):
                self._enqueue(part)


class Requested(Trigger):
    """`mqtt` and `modbus`: a part gets the first frame captured in its window, and no other part gets it."""

    def __init__(self, place: Workplace) -> None:
        super().__init__(place)
        self._windows: deque[tuple[float, float, Part]] = deque()

    def request(self, part: Part, delay: float, window: float, camera_problem: str | None) -> None:
        part.excuse = f"no frame: camera lost ({camera_problem})" if camera_problem else NO_FRAME
        if self._place.desk.open(part):
            with self._changed:
                while self._windows and not self._place.desk.is_open(self._windows[0][2]):
                    self._windows.popleft()
                self._windows.append((part.started + delay, part.started + delay + window, part))

    def interrupt(self, at: float) -> None:
        """Ends the last window early."""
        with self._changed:
            if self._windows:
                start, end, part = self._windows[-1]
                self._windows[-1] = start, min(end, at), part

    def on_shot(self, shot: Shot) -> None:
        if shot.frame is None:
            self._place.count_dropped()
            return
        with self._changed:
            begun = []
            while self._windows and self._windows[0][0] <= shot.captured:
                begun.append(self._windows.popleft())
        # Once the next part is due in front of the camera, a frame no longer shows the one before.
        for _, _, overtaken in begun[:-1]:
            overtaken.excuse = "no frame of its own before the next trigger"
        if begun and shot.captured <= begun[-1][1]:
            part = begun[-1][2]
            part.show(shot)
            self._enqueue(part)


def make_trigger(place: Workplace, config: StationConfig) -> Trigger:
    match config.trigger:
        case "none":
            return NewestFrame(place)
        case "camera":
            return EveryFrame(place)
        case "presence":
            return PartsInView(place, config)
    return Requested(place)
