"""The clock by which stored things age."""

import time


class RunningClock:
    """Seconds that pass only while the daemon runs, so that a step of the wall clock makes nothing old."""

    def __init__(self) -> None:
        self._offset = -time.monotonic()

    def now(self) -> float:
        return self._offset + time.monotonic()

    def resume_from(self, stored: float) -> None:
        """`stored` is the latest time that an earlier run wrote."""
        self._offset += max(0, stored - self.now())
