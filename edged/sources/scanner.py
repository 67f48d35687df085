"""Lists a folder again and again, on a thread of its own. A subclass says what to do with each listing."""

import threading
import time
from abc import ABC, abstractmethod

from edged.errors import BadInput

POLL_S = 0.1
# A folder is listed this often, even if nothing says that it has changed.
RESCAN_S = 2.0
# After a listing the thread rests at least this many times as long as the listing took.
REST = 50
# One step of reading or listing may take this long before the folder counts as lost.
STUCK_S, NO_ANSWER = 10.0, "the folder does not answer"


class Scanner(ABC):
    def __init__(self) -> None:
        self._problem: str | None = None
        self._alive_at: float | None = None
        self._scanned_at = self._scan_took = 0.0
        self._stop = threading.Event()

    @property
    def problem(self) -> str | None:
        """Why the folder cannot be listed."""
        is_stuck = self._alive_at is not None and time.monotonic() - self._alive_at > STUCK_S
        return NO_ANSWER if is_stuck else self._problem

    def start(self) -> None:
        """The first listing is made at once."""
        self._scan()
        self._note_progress()
        threading.Thread(target=self._run, name="scanner", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    @abstractmethod
    def _list(self) -> None:
        """Raises BadInput or OSError."""

    @abstractmethod
    def _poll(self) -> None:
        """Called every POLL_S. It calls `_scan` when a listing is due."""

    def _run(self) -> None:
        while not self._stop.wait(POLL_S):
            self._note_progress()
            self._poll()

    def _note_progress(self) -> None:
        self._alive_at = time.monotonic()

    def _has_rested(self, seconds: float = RESCAN_S, listings: float = REST) -> bool:
        """Since the last listing: for these `seconds`, and for as long as this many `listings` take."""
        return time.monotonic() - self._scanned_at > max(seconds, listings * self._scan_took)

    def _scan(self) -> None:
        started = time.monotonic()
        try:
            self._list()
        except (BadInput, OSError) as error:
            self._problem = str(error)
        else:
            self._problem, self._scan_took = None, time.monotonic() - started
        self._scanned_at = time.monotonic()
