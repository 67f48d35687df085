"""A watched folder: each file once, in name order."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from edged.config.schema import CameraConfig
from edged.pictures.finding import walk
from edged.sources.arrival import Arrivals, State, age_of, state_of
from edged.sources.shot import Shot

POLL_S = 0.02
# A folder is listed when its time changes, and this often anyway: on a share that time cannot be trusted.
RESCAN_S = 2.0
GEOMETRY_WAIT_S = 1.0
RECHECKED_PER_SCAN = 200
log = logging.getLogger(__name__)


class Arrived(NamedTuple):
    path: Path
    changed: int
    shot: Shot


class WatchedFolder:
    def __init__(
        self,
        config: CameraConfig,
        judged: Mapping[str, int],
        on_gone: Callable[[set[str]], None],
        stop: threading.Event,
        without: Iterable[Path] = (),
    ) -> None:
        """`judged` has the change times of the files that have a verdict; `on_gone` hears of those removed."""
        self._config, self._judged, self._on_gone, self._stop = config, dict(judged), on_gone, stop
        self._folder = Path(config.source.address)
        self._without = tuple({path.resolve() for path in without} - {self._folder.resolve()})
        self._arrivals = Arrivals(
            Path(config.geometry_source.address) if config.geometry_source else None,
            config.geometry_wait_ms / 1000 if config.geometry_wait_ms else GEOMETRY_WAIT_S,
        )
        self._waiting: deque[str] = deque()
        self._folders: dict[Path, State] = {}
        self._was_empty = False
        self._scanned = self._scan_took = self._due = 0.0

    def next(self, geometry: bool) -> Arrived | None:
        """The next file, or None after a short wait. Raises BadInput while the folder cannot be listed."""
        if not self._waiting and self._should_scan():
            self._scan()
        if (early := self._due - time.monotonic()) > 0 and (self._stop.wait(min(early, 0.1)) or early > 0.1):
            return None
        path = Path(self._waiting[0]) if self._waiting else None
        read = path and self._arrivals.read(path, geometry, self._waiting)
        if not (path and read):
            self._stop.wait(POLL_S)
            return None
        shot, state = read
        name, arrived = self._waiting.popleft(), Arrived(path, state[0] if state else 0, shot)
        if not self._config.loop:
            self._judged[name] = arrived.changed
        if self._config.fps:
            self._due = max(self._due + 1 / self._config.fps, shot.captured + 0.5 / self._config.fps)
        return arrived

    def _should_scan(self) -> bool:
        idle = time.monotonic() - self._scanned
        if self._config.loop or not self._folders or idle > max(RESCAN_S, 50 * self._scan_took):
            return True
        return idle > 4 * self._scan_took and any(state_of(path) != state for path, state in self._folders.items())

    def _scan(self) -> None:
        started, self._folders = time.monotonic(), {}
        listing = list(walk(self._folder, self._without))
        present = [name for _, names in listing for name in names]
        self._forget_gone(present)
        self._warn_of_rewritten()
        self._waiting.extend(name for name in present if name not in self._judged)
        self._scanned = time.monotonic()
        self._scan_took = self._scanned - started
        # A folder that changed during the scan, or within a tick of its clock, is scanned again.
        states = {folder: state_of(folder) for folder, _ in listing}
        self._folders = {
            path: state if age_of(state) > self._scan_took + 0.05 else None for path, state in states.items()
        }

    def _warn_of_rewritten(self) -> None:
        """Files are known by name, so a camera that reuses names would lose parts in silence. Each takes its turn."""
        for name in list(islice(self._judged, RECHECKED_PER_SCAN)):
            self._judged[name] = judged = self._judged.pop(name)
            with contextlib.suppress(OSError):
                if (status := Path(name).stat()).st_ctime_ns != judged and status.st_mtime_ns > judged:
                    log.warning(
                        "%s was written again after its verdict, and gets no other: give each part its own name", name
                    )
                    self._judged[name] = status.st_ctime_ns

    def _forget_gone(self, present: list[str]) -> None:
        """An empty folder may be a share that is not mounted, so only what comes next shows what has gone."""
        if present:
            gone = self._judged.keys() - present
            if self._was_empty:
                gone |= {name for name, changed in self._judged.items() if (state_of(name) or [None])[0] != changed}
            for name in gone:
                del self._judged[name]
            if gone:
                self._on_gone(gone)
        self._was_empty = not present
