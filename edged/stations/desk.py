"""Exactly one verdict for each part: the model's if it comes in time, and `not_inspected` otherwise."""

import threading
import time
from collections.abc import Callable

from edged.model.finding import Finding
from edged.stations.part import LATE, OVERLOADED, Part

MAX_OPEN = 2000
# Giving up this long before the deadline lets the verdict itself be on time.
MARGIN_S = 0.002
IDLE_S = 0.25


class Desk:
    def __init__(self, announce: Callable[[Part, Finding], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._announce, self._clock = announce, clock
        self._open: dict[Part, None] = {}
        self._changed = threading.Condition()
        self._wake_at = 0.0
        self._closed = False

    def open(self, part: Part) -> bool:
        """False if the part had to be answered at once."""
        with self._changed:
            self._open[part] = None
            if self._closed:
                self._dismiss(part)
            elif len(self._open) > MAX_OPEN:
                self.refuse(part, OVERLOADED)
            elif part.due - MARGIN_S < self._wake_at:
                self._changed.notify()
            return part in self._open

    def is_open(self, part: Part) -> bool:
        return part in self._open

    def __len__(self) -> int:
        return len(self._open)

    def settle(self, part: Part, finding: Finding) -> None:
        """Only the first answer for a part counts."""
        with self._changed:
            if part not in self._open:
                return
            del self._open[part]
            if finding.verdict != "not_inspected" and self._clock() > part.due - MARGIN_S:
                finding = part.recipe.inspector.refusal(LATE)
            self._announce(part, finding)

    def refuse(self, part: Part, reason: str) -> None:
        self.settle(part, part.recipe.inspector.refusal(reason))

    def expire(self) -> None:
        with self._changed:
            for part in [part for part in self._open if part.due - MARGIN_S <= self._clock()]:
                self.refuse(part, part.excuse)

    def watch_deadlines(self) -> None:
        """Runs on a thread of its own, so that a stuck model cannot hold a verdict back."""
        with self._changed:
            while not self._closed:
                self.expire()
                self._wake_at = min([self._clock() + IDLE_S, *(part.due - MARGIN_S for part in self._open)])
                self._changed.wait(self._wake_at - self._clock())

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for part in list(self._open):
                self._dismiss(part)
            self._changed.notify()

    def _dismiss(self, part: Part) -> None:
        if part.can_wait:
            del self._open[part]
        else:
            self.refuse(part, "daemon stopping")
