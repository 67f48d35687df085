"""Capture times for a stream that has no timestamps: when its data came, or the earliest that it may have."""

import resource
import threading
import time
from collections.abc import Callable

TICK_S, PAUSE_S = 0.01, 0.05
# A read that has had to wait this long shows that nothing is queued up any more.
CAUGHT_UP_S = 0.005


class ArrivalClock:
    """Data that queued up while this process was paused or busy is taken to be as old as that pause."""

    def __init__(self) -> None:
        self._behind_since: float | None = None
        self._ticked = self._read_ended = time.monotonic()
        self._pause: tuple[float, float] = 0, 0
        """The start and end of the last time that this whole process stood still."""
        threading.Thread(target=self._tick, daemon=True).start()

    def timed[T](self, read: Callable[[], T]) -> T:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_THREAD)
        data = read()
        after = resource.getrusage(resource.RUSAGE_THREAD)
        ended, ticked, (paused, resumed) = time.monotonic(), self._ticked, self._pause
        if began - self._read_ended > PAUSE_S:
            self._fall_behind(self._read_ended)
        if ended - ticked > PAUSE_S:  # the other thread has not yet run again
            self._fall_behind(ticked)
        elif resumed > began and ended - resumed < TICK_S:
            self._fall_behind(paused)
        elif _has_slept(ended - max(began, resumed), before, after):
            self._behind_since = None
        self._read_ended = ended
        return data

    def captured(self) -> float:
        """Of what the last read gave."""
        return self._read_ended if self._behind_since is None else self._behind_since

    def _fall_behind(self, since: float) -> None:
        self._behind_since = min(since, self._behind_since or since)

    def _tick(self) -> None:
        while True:
            time.sleep(TICK_S)
            if (now := time.monotonic()) - self._ticked > PAUSE_S:
                self._pause = self._ticked, now
            self._ticked = now


def _has_slept(seconds: float, before: resource.struct_rusage, after: resource.struct_rusage) -> bool:
    """Whether a read that took this long waited for data. Decoding takes time too, and so does a busy PC."""
    working = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    by_choice = after.ru_nvcsw > before.ru_nvcsw and after.ru_nivcsw == before.ru_nivcsw
    return by_choice and seconds - working > CAUGHT_UP_S
