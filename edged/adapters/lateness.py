"""How long a request may have waited before it was read. A trigger does not say when it was sent."""

import math
import time
from collections.abc import Callable

# A path is checked this often. Up to GRACE_S beyond its usual round trip counts as no wait.
CHECK_EVERY_S, GRACE_S = 0.04, 0.08
# What waited through a pause may come just after the check that ends it, so the pause counts this much longer.
PAUSE_EXTENSION_S = 0.15


class Lateness:
    """For one path to the daemon. It is told of each check that has passed through that path."""

    def __init__(self, clock: Callable[[], float] = time.monotonic, since: float | None = None) -> None:
        """`since` is when the path was last known to be free, if that is not now."""
        self._clock = clock
        self._flowing_at = clock() if since is None else since
        self._round_trip = math.inf
        self._pause = 0.0, -math.inf

    def passed(self, sent: float) -> None:
        """A check that was sent at this time has come back."""
        now = self._clock()
        self._round_trip = min(self._round_trip, now - sent)
        if now - self._flowing_at > self._allowed():
            began = min(self._flowing_at, self._paused_since(now))
            self._pause = began, now + PAUSE_EXTENSION_S
        self._flowing_at = sent

    def seconds(self) -> float:
        """The longest that a request which is read now can have waited, beyond what is usual."""
        now = self._clock()
        return max(0, now - min(self._flowing_at, self._paused_since(now)) - self._allowed())

    def _paused_since(self, now: float) -> float:
        began, counts_until = self._pause
        return began if now < counts_until else math.inf

    def _allowed(self) -> float:
        return GRACE_S + (2 * self._round_trip if math.isfinite(self._round_trip) else 0)
