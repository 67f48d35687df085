"""Notices frames that come in a rush after a pause. Without timestamps to trust, they would seem new."""

from collections import deque
from statistics import median

# A gap is a pause if it is this long, and this many frame periods.
PAUSE_S, PAUSE_PERIODS = 0.12, 2.5
# The rush is over once this many frames have come at nearly their usual pace, or at the latest after
# this many times the pause.
STEADY_FRAMES, STEADY_SHARE, MAX_RUSH = 2, 0.75, 4


class RushWatch:
    """For a camera that runs freely, at a steady rate."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._periods: deque[float] = deque(maxlen=31)
        self._rush_until: float | None = None
        self._steady = 0

    def may_be_old(self, captured: float) -> bool:
        """Ask for each frame. True capture times show no rush, and a pause in them costs only two frames."""
        last, self._last = self._last, captured
        if last is None:
            return False
        gap = captured - last
        period = median(self._periods) if self._periods else gap
        if gap > max(PAUSE_S, PAUSE_PERIODS * period):
            self._rush_until, self._steady = captured + MAX_RUSH * gap, 0
        elif self._rush_until is not None:
            self._steady = self._steady + 1 if gap > STEADY_SHARE * period else 0
            if self._steady < STEADY_FRAMES and captured < self._rush_until:
                return True
            self._rush_until = None
        self._periods.append(gap)  # a pause too, since the camera may have become slower
        return self._rush_until is not None
