"""Lists a watched folder again and again, on a thread of its own.

The kernel tells of most new files sooner. But it knows nothing of what another PC writes to a network share.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Sized
from pathlib import Path

from edged.errors import BadInput
from edged.pictures.finding import walk
from edged.sources.arrival import State, age_of, state_of
from edged.sources.judged_files import JudgedFiles

POLL_S = 0.1
# A folder is listed when its time changes, and this often anyway: on a share that time cannot be trusted.
RESCAN_S = 2.0
# After a listing the thread rests this many times as long: less if nothing else would find a new file.
REST, SHORT_REST = 50, 4
# With this many files waiting, the reader needs no more yet.
BUSY = 100
# One step of reading or listing may take this long before the folder counts as lost.
STUCK_S, NO_ANSWER = 10.0, "the folder does not answer"


class FolderScanner:
    def __init__(
        self, folder: Path, without: tuple[Path, ...], pictures: JudgedFiles, companions: JudgedFiles, waiting: Sized
    ) -> None:
        self._folder, self._without, self._pictures, self._companions = folder, without, pictures, companions
        self._waiting = waiting
        self.found: deque[list[str]] = deque()
        """Lists of the files that may be new parts, for the reader to take."""
        self.folders: dict[str, State] = {}
        """Those that hold parts, by the last listing."""
        self._problem: str | None = None
        self._alive_at = time.monotonic()
        self._last_with_files: os.stat_result | None = None
        self.kernel_tells = False
        """Set by the reader whenever the kernel has told of a change."""
        self._scanned = self._scan_took = 0.0
        self._stop = threading.Event()

    @property
    def problem(self) -> str | None:
        return NO_ANSWER if time.monotonic() - self._alive_at > STUCK_S else self._problem

    def is_same_folder(self) -> bool:
        """False if the path now leads elsewhere, as when a share is not mounted. Raises BadInput if nowhere."""
        return self._last_with_files is not None and os.path.samestat(self._last_with_files, self._status())

    def require_same_disk(self) -> None:
        moved = self._last_with_files and self._last_with_files.st_dev != self._status().st_dev
        if moved and not any(self._folder.iterdir()):
            raise BadInput(f"{self._folder} is empty and on another disk than before: is its share mounted?")

    def _status(self) -> os.stat_result:
        try:
            return self._folder.stat()
        except OSError as error:
            raise BadInput(f"{self._folder}: {error.strerror}") from None

    def start(self) -> None:
        """The first listing is made at once."""
        self._scan()
        threading.Thread(target=self._run, name="scanner", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        while not self._stop.wait(POLL_S):
            self._alive_at = time.monotonic()
            if self.found or len(self._waiting) > BUSY:
                continue
            if self._should_scan():
                self._scan()
            if rewritten := self._pictures.rewritten():
                self.found.append(rewritten)

    def _should_scan(self) -> bool:
        rested = time.monotonic() - self._scanned
        if self._problem or rested > max(RESCAN_S, REST * self._scan_took):
            return True
        if self.kernel_tells or rested < SHORT_REST * self._scan_took:
            return False
        return any(state_of(path) != state for path, state in self.folders.items())

    def _scan(self) -> None:
        started = time.monotonic()
        self.kernel_tells = False
        judged: set[str] = set()

        def is_judged(name: str) -> bool:
            self._alive_at = time.monotonic()
            if name in self._pictures:
                judged.add(name)
            return name in judged

        try:
            status, listing = self._status(), list(walk(self._folder, self._without, is_judged))
            new = [name for _, names in listing for name in names]
            if new or judged:
                self._last_with_files = status
            self.require_same_disk()
            # Another empty folder in its place may be an unmounted share, which shows nothing of what has gone.
            if self.is_same_folder():
                self._pictures.forget_gone(judged)
                self._companions.forget_gone()
        except (BadInput, OSError) as error:
            self._problem = str(error)
            return
        self._scanned, self._problem = time.monotonic(), None
        self._scan_took = self._scanned - started
        # A folder that changed during the listing, or within a tick of its clock, is listed again.
        states = {str(folder): state_of(folder) for folder, _ in listing}
        self.folders = {
            path: state if age_of(state) > self._scan_took + 0.05 else None for path, state in states.items()
        }
        if new:
            self.found.append(new)
