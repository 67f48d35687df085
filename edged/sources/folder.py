"""A watched folder: each file once, in name order, when it is complete."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from edged.config.schema import CameraConfig
from edged.errors import BadInput
from edged.pictures.finding import find_geometry, walk
from edged.pictures.reading import read_frame
from edged.sources.shot import Shot

POLL_S = 0.02
# Folder times are too coarse to trust for this long after a change, and on shares cannot be trusted at all.
RESCAN_S = 2.0
# A file that decodes is taken once it has been still for this long; one that does not is given longer.
STILL_S = 0.1
GIVE_UP_S = 5.0
GEOMETRY_WAIT_S = 1.0


class WatchedFolder:
    def __init__(
        self,
        config: CameraConfig,
        judged: Iterable[str],
        on_gone: Callable[[set[str]], None],
        stop: threading.Event,
    ) -> None:
        """`judged` are the files that already have a verdict; `on_gone` hears of those that were removed."""
        self._config, self._judged, self._on_gone, self._stop = config, set(judged), on_gone, stop
        self._folder = Path(config.source.address)
        self._geometry = Path(config.geometry_source.address) if config.geometry_source else None
        self._geometry_wait = config.geometry_wait_ms / 1000 if config.geometry_wait_ms else GEOMETRY_WAIT_S
        self._waiting: deque[str] = deque()
        self._folders: dict[Path, tuple[float, int] | None] = {}
        self._device: int | None = None
        self._scanned, self._scan_took = 0.0, 0.0
        self._due = 0.0
        self._unreadable: object = None
        self._current: tuple[object, float] = None, 0.0

    def next(self, geometry: bool) -> tuple[str, Shot] | None:
        """The next file, or None after a short wait. Raises BadInput while the folder cannot be listed."""
        if not self._waiting and self._should_scan():
            self._scan()
        early = self._due - time.monotonic()
        if early > 0:
            self._stop.wait(min(early, 0.1))
        if early > 0.1:
            return None
        if not self._waiting or not (shot := self._read(Path(self._waiting[0]), geometry)):
            self._stop.wait(POLL_S)
            return None
        name = self._waiting.popleft()
        if not self._config.loop:
            self._judged.add(name)
        if self._config.fps:
            self._due = max(self._due + 1 / self._config.fps, shot.captured + 0.5 / self._config.fps)
        return name, shot

    def _should_scan(self) -> bool:
        idle = time.monotonic() - self._scanned
        if self._config.loop or idle > max(RESCAN_S, 50 * self._scan_took):
            return True
        return idle > 4 * self._scan_took and any(_state(folder) != state for folder, state in self._folders.items())

    def _scan(self) -> None:
        started, self._folders = (
            time.monotonic(),
            {self._folder: (0, -1)},
        )  # unlike any real state, should this fail
        listing = list(walk(self._folder))
        present = [name for _, names in listing for name in names]
        # The empty mount point of a share that has gone must not make us forget what was judged.
        device = self._folder.stat().st_dev
        if not present and self._device not in (None, device):
            raise BadInput(f"{self._folder} is no longer mounted")
        self._device = device
        if gone := self._judged.difference(present):
            self._judged -= gone
            self._on_gone(gone)
        self._waiting.extend(name for name in present if name not in self._judged)
        self._folders = {folder: _settled(_state(folder), time.monotonic() - started) for folder, _ in listing}
        self._scanned = time.monotonic()
        self._scan_took = self._scanned - started

    def _read(self, path: Path, geometry: bool) -> Shot | None:
        """None while the file, or its geometry, may still be on its way."""
        partner = find_geometry(path, self._geometry) if geometry else None
        files = [path, partner] if partner else [path]
        states = [_state(file) for file in files]
        still = self._still_for(path, states)
        if still < STILL_S or (geometry and not partner and still < self._geometry_wait):
            return None
        if self._unreadable == states and still < GIVE_UP_S:
            return None
        try:
            frame, problem = read_frame(path, partner), None
        except BadInput as error:
            frame, problem, self._unreadable = None, f"unreadable: {error}", states
        if (problem and states[0] and still < GIVE_UP_S) or states != [_state(file) for file in files]:
            return None
        self._unreadable = None
        return Shot(frame, time.monotonic(), problem)

    def _still_for(self, path: Path, states: list[tuple[float, int] | None]) -> float:
        """By the files' own times, or by watching them, since a share's clock may be far from ours."""
        if self._current[0] != (path, states):
            self._current = (path, states), time.monotonic()
        age = time.time() - max(state[0] if state else 0 for state in states)
        return max(abs(age), time.monotonic() - self._current[1])


def _state(path: Path) -> tuple[float, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # A copy may carry an old modification time from the start; the change time cannot be set.
    return status.st_ctime, status.st_size


def _settled(state: tuple[float, int] | None, scan_took: float) -> tuple[float, int] | None:
    """None for a folder that may have changed during the scan, so that it is scanned again."""
    return None if state and abs(time.time() - state[0]) < scan_took + 0.05 else state
