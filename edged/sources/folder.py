"""A watched folder: each part once, in name order."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from edged.config.schema import CameraConfig
from edged.pictures.finding import walk
from edged.sources.arrival import Arrivals, Arrived, State, age_of, state_of
from edged.sources.judged_files import JudgedFiles

POLL_S = 0.02
# A folder is listed when its time changes, and this often anyway: on a share that time cannot be trusted.
RESCAN_S = 2.0
GEOMETRY_WAIT_S = 1.0


class WatchedFolder:
    def __init__(
        self,
        config: CameraConfig,
        pictures: JudgedFiles,
        geometry: JudgedFiles,
        stop: threading.Event,
        without: Iterable[Path] = (),
    ) -> None:
        """`pictures` and `geometry` are the files that have served a part."""
        self._config, self._pictures, self._geometry, self._stop = config, pictures, geometry, stop
        self._folder = Path(config.source.address)
        self._without = tuple({path.resolve() for path in without} - {self._folder.resolve()})
        self._arrivals = Arrivals(
            Path(config.geometry_source.address) if config.geometry_source else None,
            config.geometry_wait_ms / 1000 if config.geometry_wait_ms else GEOMETRY_WAIT_S,
            geometry.is_new,
        )
        self._waiting: deque[str] = deque()
        self._folders: dict[Path, State] = {}
        self._scanned = self._scan_took = self._due = 0.0

    def next(self, geometry: bool) -> Arrived | None:
        """The next file, or None after a short wait. Raises BadInput while the folder cannot be listed."""
        if not self._waiting and self._should_scan():
            self._scan()
        if not self._waiting:
            self._waiting.extend(self._pictures.rewritten())
        if (early := self._due - time.monotonic()) > 0 and (self._stop.wait(min(early, 0.1)) or early > 0.1):
            return None
        path = Path(self._waiting[0]) if self._waiting else None
        read = path and self._arrivals.read(path, geometry, self._waiting)
        if not (path and read):
            self._stop.wait(POLL_S)
            return None
        self._waiting.popleft()
        if not self._config.loop:
            for judged, (file, version) in zip((self._pictures, self._geometry), read.versions.items(), strict=False):
                judged.add(str(file), version)
        if self._config.fps:
            self._due = max(self._due + 1 / self._config.fps, read.shot.captured + 0.5 / self._config.fps)
        return read

    def unjudged(self) -> list[str]:
        """Every picture that is in the folder now and has no verdict. It may be asked from any thread."""
        return [name for _, names in walk(self._folder, self._without) for name in names if self._pictures.is_new(name)]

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
        self._waiting.extend(name for name in present if name not in self._pictures)
        self._scanned = time.monotonic()
        self._scan_took = self._scanned - started
        # A folder that changed during the scan, or within a tick of its clock, is scanned again.
        states = {folder: state_of(folder) for folder, _ in listing}
        self._folders = {
            path: state if age_of(state) > self._scan_took + 0.05 else None for path, state in states.items()
        }

    def _forget_gone(self, present: list[str]) -> None:
        """An empty folder may be a share that is not mounted, so only what comes next shows what has gone."""
        if present:
            self._pictures.keep_only(present)
            self._geometry.keep_only(filter(os.path.exists, self._geometry.names()))
