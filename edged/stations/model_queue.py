"""One view's frames, in order, on their way to the model's workers."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from edged.model.finding import Finding
from edged.pictures.frame import Frame
from edged.stations.coordinator import Coordinator
from edged.stations.part import OVERLOADED, Part, Recipe, Stage
from edged.workers.messages import Result
from edged.workers.model import MAX_JOBS, MAX_UNHURRIED_JOBS

MAX_QUEUED_BYTES = 256_000_000
# A frame is expected to take this much longer than the quickest of the last few.
SLACK = 1.2


class ModelQueue:
    def __init__(self, view: str, coordinator: Coordinator) -> None:
        self.view, self.coordinator = view, coordinator
        self.on_progress: Callable[[], None] = lambda: None
        """Called whenever the model has finished with a part."""
        self._queued: deque[Part] = deque()
        self._incomplete: set[Part] = set()
        self._running: list[Part] = []

    def __len__(self) -> int:
        return len(self._queued) + len(self._running)

    def __iter__(self) -> Iterator[Part]:
        return iter((*self._running, *self._queued))

    def add(self, part: Part, *, complete: bool = True) -> None:
        """A part that is not yet open is opened when its turn comes. One that is not `complete` holds its place."""
        inspection = part.views[self.view]
        while self._queued and self._queued[0].stage is Stage.CLOSED:
            self._queued.popleft()
        too_much = (
            inspection.frame and self._queued and len(self.coordinator) * inspection.frame.nbytes > MAX_QUEUED_BYTES
        )
        if too_much and part.stage is Stage.OPEN:
            inspection.frame, inspection.refusal = None, OVERLOADED
            return
        self._queued.append(part)
        if not complete:
            self._incomplete.add(part)
        self._feed()

    def complete(self, part: Part) -> None:
        self._incomplete.discard(part)
        self._feed()
        self.on_progress()

    def withdraw_waiting(self) -> None:
        """The parts that can wait get no verdict from this queue."""
        for part in self:
            if part.can_wait:
                self.coordinator.withdraw(part)

    def would_be_late(self, recipe: Recipe, due: float) -> bool:
        frames = len(self._running) + 1
        return time.monotonic() + SLACK * frames * recipe.models[self.view].seconds_a_frame > due

    def finish(self, part: Part, result: Result | None) -> None:
        self._running.remove(part)
        if result:
            if result.finding.score is not None:
                part.views[self.view].stages = {"wait": max(0, result.began - part.started), "model": result.seconds}
            self.coordinator.report(part, self.view, result.finding)
        self._feed()
        self.on_progress()

    def _feed(self) -> None:
        while self._queued and self._may_go(self._queued[0]):
            part = self._queued.popleft()
            inspection = part.views[self.view]
            if part.stage is Stage.CLOSED:
                continue
            if inspection.frame is None or part.recipe.refusal:
                self.coordinator.open(part, time.monotonic())
                self.coordinator.report(part, self.view, Finding.refused(inspection.refusal))
            elif self._queued and self.would_be_late(part.recipe, part.due):
                # Under overload, a result that would be late anyway must not make the next one late too.
                inspection.refusal = OVERLOADED
            else:
                self._running.append(part)
                part.recipe.models[self.view].submit(_Job(self, part, inspection.frame))

    def _may_go(self, part: Part) -> bool:
        """Only parts that go to one model may be under way together, or they could overtake each other."""
        if part in self._incomplete:
            return False
        if not self._running:
            return True
        has_room = len(self._running) < (MAX_UNHURRIED_JOBS if part.can_wait else MAX_JOBS)
        return has_room and part.recipe is self._running[0].recipe and part.views[self.view].frame is not None


@dataclass(frozen=True, slots=True)
class _Job:
    sender: ModelQueue
    part: Part
    frame: Frame

    @property
    def due(self) -> float:
        return self.part.due if self.is_wanted else 0

    @property
    def is_wanted(self) -> bool:
        return self.part.stage is not Stage.CLOSED

    def start(self, at: float) -> None:
        self.sender.coordinator.open(self.part, at)

    def finish(self, result: Result | None) -> None:
        self.sender.finish(self.part, result)
