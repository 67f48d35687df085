"""Keeps busy stations out of step with each other.

Between two runs of its model a station runs Python, for which all share the GIL. Two that get there together hand
it back and forth, finish together, and so meet again after every part. One short wait parts them for many parts.
"""

import threading
import time

# About how long a station needs from one run of its model to the next: longer after a model that empties the caches.
SPAN_SHARE, MAX_SPAN_S = 1 / 3, 0.0012


class Stagger:
    def __init__(self) -> None:
        self._last = 0, 0.0

    def give_way(self, model_time: float) -> None:
        """Waits, `MAX_SPAN_S` at most, if another thread came by just now."""
        (thread, at), own = self._last, threading.get_ident()
        span = min(SPAN_SHARE * model_time, MAX_SPAN_S)
        if thread != own and (left := at + span - time.monotonic()) > 0:
            time.sleep(left)
        self._last = own, time.monotonic()
