"""Has a file finished arriving? Nothing tells us, so it is judged by whether it decodes and keeps still."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from edged.errors import BadInput
from edged.pictures.finding import find_geometry
from edged.pictures.reading import read_frame
from edged.sources.judged_files import Version, content_of
from edged.sources.shot import Shot

# A file that decodes is taken once it has been still for this long; one that does not is given longer.
STILL_S = 0.1
GIVE_UP_S = 5.0
MAX_WATCHED = 1000

State = tuple[int, int] | None
"""Change time in nanoseconds, and size. A copy may carry an old modification time, but not an old change time."""


def state_of(path: Path | str) -> State:
    try:
        status = os.stat(path)  # noqa: PTH116 (no Path is made, since this runs several times a part)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size


def age_of(state: State) -> float:
    return abs(time.time() - (state[0] / 1e9 if state else 0))


def ends_unwritten(path: Path) -> bool:
    """Windows sets a copy's full length first. A BMP decodes all along, black where nothing has come yet."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            last = os.lseek(descriptor, -1, os.SEEK_END)
            return os.lseek(descriptor, last, os.SEEK_HOLE) == last
        finally:
            os.close(descriptor)
    except OSError:
        return False


class Arrived(NamedTuple):
    shot: Shot
    versions: dict[Path, Version]
    """Of the picture, and then of its geometry."""

    @property
    def path(self) -> Path:
        return next(iter(self.versions))


class Arrivals:
    def __init__(self, geometry_folder: Path | None, geometry_wait: float, is_unused: Callable[[str], bool]) -> None:
        """`is_unused` tells whether a geometry file has yet to serve a part."""
        self._is_unused = is_unused
        self._geometry_folder, self._geometry_wait = geometry_folder, geometry_wait
        self._watched: dict[Path, tuple[State, float]] = {}
        self._unreadable: object = None

    def read(self, path: Path, geometry: bool, behind: Iterable[str]) -> Arrived | None:
        """None while the file, or its geometry, may still be on its way. `behind` are the files next in line."""
        partner = find_geometry(path, self._geometry_folder) if geometry else None
        partner = partner if partner and self._is_unused(str(partner)) else None
        files = [path, partner] if partner else [path]
        states = [state_of(file) for file in files]
        # A share's clock may be far from ours, so only our own watching is reason to give up on a file.
        watched = min(map(self._watch, files, states))
        if max(watched, min(map(age_of, states))) < STILL_S:
            return None
        unwritten = any(map(ends_unwritten, files))
        if ((unwritten or self._unreadable == states) and watched < GIVE_UP_S) or (
            geometry and not partner and watched < self._geometry_wait
        ):
            for name, _ in zip(behind, range(MAX_WATCHED), strict=False):  # so that their waits run together
                if Path(name) not in self._watched:
                    self._watch(Path(name), state_of(name))
            return None
        try:
            frame, problem = read_frame(path, partner), None
            if unwritten:
                raise BadInput("the end of the file was never written")
        except BadInput as error:
            frame, problem, self._unreadable = None, f"unreadable: {error}", states
        contents = [content_of(file) for file in files]
        if (problem and states[0] and watched < GIVE_UP_S) or states != [state_of(file) for file in files]:
            return None
        self._unreadable = None
        for file in files:
            del self._watched[file]
        versions = (Version(state[0] if state else 0, content) for state, content in zip(states, contents, strict=True))
        return Arrived(Shot(frame, time.monotonic(), problem), dict(zip(files, versions, strict=True)))

    def _watch(self, path: Path, state: State) -> float:
        """For how long the file has been seen as it is."""
        if path not in self._watched or self._watched[path][0] != state:
            self._watched[path] = state, time.monotonic()
        return time.monotonic() - self._watched[path][1]
