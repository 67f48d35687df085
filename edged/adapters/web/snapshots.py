"""Answers that all open pages share, so that no number of pages takes much from the stations."""

import json
import threading
import time
from collections.abc import Callable, Hashable

from flask import Response

FRESH_S, OLDEST_S = 0.4, 3.0


class Snapshots:
    """Makes each answer again only when it has grown old. One that is slow to make is kept for longer."""

    def __init__(self, share_of_a_core: float) -> None:
        """All the answers together may take about this share."""
        self._share = share_of_a_core
        self._lock = threading.Lock()
        self._answers: dict[Hashable, tuple[bytes, float]] = {}
        """Each with the time at which it grows old."""

    def answer(self, key: Hashable, make: Callable[[], object]) -> Response:
        with self._lock:
            now = time.monotonic()
            self._answers = {other: kept for other, kept in self._answers.items() if kept[1] > now}
            if key not in self._answers:
                started = time.thread_time()
                body = json.dumps(make()).encode()
                cost = (time.thread_time() - started) * (len(self._answers) + 1)
                self._answers[key] = body, now + min(max(FRESH_S, cost / self._share), OLDEST_S)
            return Response(self._answers[key][0], content_type="application/json")
