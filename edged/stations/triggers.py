"""Which of a running camera's frames are parts: one class for each kind of `trigger`."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from edged.codes import Code, Refusal
from edged.sources.shot import Shot
from edged.stations.model_queue import ModelQueue
from edged.stations.part import Part, Stage

NO_FRAME = Refusal(Code.NO_FRAME, "no frame within window_ms of the trigger")
OVERTAKEN = Refusal(Code.NO_FRAME, "no frame of its own before the next trigger")


class Trigger:
    def __init__(self, queue: ModelQueue, inspect: Callable[[Part], None], count_dropped: Callable[[], None]) -> None:
        """`inspect` takes a part that has been shown its frame, and puts it into `queue`."""
        self._queue, self._inspect, self._count_dropped = queue, inspect, count_dropped

    def on_shot(self, shot: Shot, started: float) -> None:
        """A part that this shot makes has its deadline from `started`."""
        raise NotImplementedError

    def on_progress(self) -> None:
        """The model has finished with a part."""

    def _begin(self, shot: Shot, started: float) -> None:
        part = self._queue.coordinator.new_part()
        part.views[self._queue.view].show(shot)
        if self._queue.coordinator.open(part, started):
            self._inspect(part)


class NewestFrame(Trigger):
    """`none`: whenever the model is free it gets the newest frame."""

    _newest: Shot | None = None

    def on_shot(self, shot: Shot, started: float) -> None:
        if shot.frame is None:
            self._count_dropped()
        elif not len(self._queue):
            self._begin(shot, started)
        else:
            if self._newest:
                self._count_dropped()
            self._newest = shot

    def on_progress(self) -> None:
        if self._newest and not len(self._queue):
            shot, self._newest, coordinator = self._newest, None, self._queue.coordinator
            # If it aged while the model was busy, the next will be fresh.
            if self._queue.would_be_late(coordinator.recipe, shot.captured + coordinator.deadline):
                self._count_dropped()
            else:
                self._begin(shot, shot.captured)


class EveryFrame(Trigger):
    """`camera` and `presence`: each shot is a part, even one whose frame never arrived."""

    def on_shot(self, shot: Shot, started: float) -> None:
        self._begin(shot, started)


class _Window(NamedTuple):
    start: float
    end: float
    part: Part


class Requested(Trigger):
    """`mqtt` and `modbus`: a part gets the first frame captured in its window, and no other part gets it."""

    def __init__(self, queue: ModelQueue, inspect: Callable[[Part], None], count_dropped: Callable[[], None]) -> None:
        super().__init__(queue, inspect, count_dropped)
        self._windows: deque[_Window] = deque()

    def request(self, part: Part, delay: float, window: float, camera_problem: str | None) -> None:
        """For a part that is open."""
        lost = Refusal(Code.NO_FRAME, f"no frame: camera lost ({camera_problem})")
        part.views[self._queue.view].refusal = lost if camera_problem else NO_FRAME
        while self._windows and self._windows[0].part.stage is Stage.CLOSED:
            self._windows.popleft()
        self._windows.append(_Window(part.started + delay, part.started + delay + window, part))

    def interrupt(self, at: float) -> None:
        """Ends every window by then."""
        for index in reversed(range(len(self._windows))):
            if self._windows[index].end <= at:
                break
            self._windows[index] = self._windows[index]._replace(end=at)

    def on_shot(self, shot: Shot, started: float) -> None:
        if shot.frame is None:
            self._count_dropped()
            return
        begun = []
        while self._windows and self._windows[0].start <= shot.captured:
            begun.append(self._windows.popleft())
        # Once the next part is due in front of the camera, a frame no longer shows the one before.
        for overtaken in begun[:-1]:
            overtaken.part.views[self._queue.view].refusal = OVERTAKEN
        if begun and shot.captured <= begun[-1].end and begun[-1].part.stage is Stage.OPEN:
            begun[-1].part.views[self._queue.view].show(shot)
            self._inspect(begun[-1].part)


TRIGGERS: dict[str, type[Trigger]] = {
    "none": NewestFrame,
    "camera": EveryFrame,
    "presence": EveryFrame,
    "mqtt": Requested,
    "modbus": Requested,
}
