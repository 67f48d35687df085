"""Has a file finished arriving? Nothing tells us, so it is judged by whether it decodes and keeps still."""

import contextlib
import os
import time
from collections.abc import Callable, Container, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from edged.codes import Code, Refusal
from edged.errors import BadInput, naming
from edged.files import read_bytes
from edged.model.finding import MAIN_VIEW
from edged.pictures.finding import find_geometry, find_namesake
from edged.pictures.frame import Frame
from edged.pictures.reading import MAX_FILE_BYTES, decode_depth, decode_pixels
from edged.sources.judged_files import Version, content_of, hash_of
from edged.sources.shot import Shot

# A file that decodes is taken once it has been still for this long; one that does not is given longer.
STILL_S = 0.1
GIVE_UP_S = 5.0
MAX_WATCHED = 1000
NO_FILE = Refusal(Code.NO_FRAME, "no frame: no new file of this name came")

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


def _read_file(path: str) -> bytes:
    """Windows sets a copy's full length first. A BMP decodes all along, black where nothing has come yet."""
    data = read_bytes(Path(path), MAX_FILE_BYTES)
    if data.endswith(b"\0"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if os.lseek(file.fileno(), len(data) - 1, os.SEEK_HOLE) == len(data) - 1:
                raise BadInput("the end of the file was never written")
    return data


class ViewFolder(NamedTuple):
    pictures: Path
    geometry: Path | None = None
    """None if any geometry lies beside the pictures."""


class Arrived(NamedTuple):
    shots: dict[str, Shot]
    """By view."""
    versions: dict[str, Version]
    """By path: of the main picture, and then of its companions, which are geometry and the pictures of other views."""
    lacks_companion: bool
    """One may still come, and must then not serve the next part of this name."""

    @property
    def name(self) -> str:
        return next(iter(self.versions))


class Arrivals:
    def __init__(
        self,
        views: Mapping[str, ViewFolder],
        companion_wait: float,
        is_unused: Callable[[str], bool],
        was_unpaired: Callable[[str], bool],
        has_served: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """The three tell whether a companion has yet to serve a part, whether a name's last picture lacked one, and
        whether an earlier file of a name has served a part.
        """
        self._is_unused, self._was_unpaired, self._has_served = is_unused, was_unpaired, has_served
        self._views, self._companion_wait = views, companion_wait
        self._watched: dict[str, tuple[State, float]] = {}
        self._unreadable: object = None

    def read(self, name: str, with_geometry: Container[str], behind: Iterable[str]) -> Arrived | None:
        """None while the file, or a companion, may still be on its way. `behind` are the files next in line."""
        files = {view: self._files_of(name, view, geometry=view in with_geometry) for view in self._views}
        names = [path for paths in files.values() for path in paths]
        states = [state_of(path) for path in names]
        # A share's clock may be far from ours, so only our own watching is reason to give up on a file.
        seen_still_s = min(map(self._watch, names, states, strict=True))
        if max(seen_still_s, min(map(age_of, states))) < STILL_S:
            return None
        is_whole = all(len(paths) == (2 if view in with_geometry else 1) for view, paths in files.items())
        awaits_companion = not is_whole and seen_still_s < self._companion_wait
        may_be_half_written = seen_still_s < GIVE_UP_S
        if awaits_companion or (self._unreadable == states and may_be_half_written):
            self._start_watching(behind)
            return None

        shots, contents = _read_views(files)
        is_unreadable = any(shot.problem and files[view] for view, shot in shots.items())
        self._unreadable = states if is_unreadable else None
        has_changed = states != [state_of(path) for path in names]
        if has_changed or (is_unreadable and states[0] and may_be_half_written):
            return None
        for path in names:
            self.forget(path)
        versions = (Version(state[0] if state else 0, content) for state, content in zip(states, contents, strict=True))
        lacks_geometry = self._may_have_geometry(name) and len(files[MAIN_VIEW]) == 1
        return Arrived(shots, dict(zip(names, versions, strict=True)), lacks_companion=not is_whole or lacks_geometry)

    def forget(self, name: str) -> None:
        self._watched.pop(name, None)

    def _start_watching(self, names: Iterable[str]) -> None:
        """So that their waits run together with that of the file before them."""
        for name in islice(names, MAX_WATCHED):
            if name not in self._watched:
                self._watch(name, state_of(name))

    def _may_have_geometry(self, name: str) -> bool:
        return self._views[MAIN_VIEW].geometry is not None or name.lower().rpartition("/")[0].endswith("/rgb")

    def _files_of(self, name: str, view: str, *, geometry: bool) -> list[str]:
        """One view's picture and its geometry, as far as they have come."""
        picture: str | None = name
        if view != MAIN_VIEW:
            place = self._views[view].pictures / os.path.relpath(name, self._views[MAIN_VIEW].pictures)
            picture = self._if_of_same_part(name, find_namesake(place))
        if picture is None:
            return []
        depth = (
            self._if_of_same_part(name, find_geometry(Path(picture), self._views[view].geometry)) if geometry else None
        )
        return [picture, depth] if depth else [picture]

    def _if_of_same_part(self, name: str, companion: Path | None) -> str | None:
        """None unless the companion is of the same part as the main picture `name`."""
        if companion is None or not self._is_unused(str(companion)):
            return None
        main_state, companion_state = state_of(name), state_of(companion)
        if main_state and companion_state and companion_state < main_state:
            # The companion is older. It may be the last part's: it came late, or its main picture never came.
            is_far_older = (main_state[0] - companion_state[0]) / 1e9 > self._companion_wait
            was_unpaired = self._was_unpaired(name)
            if is_far_older and (was_unpaired or self._has_served(name) or self._has_served(str(companion))):
                return None
            if (is_far_older or was_unpaired) and self._watch(name, main_state) < self._companion_wait:
                return None  # this part's own gets its time to come
        return str(companion)

    def _watch(self, name: str, state: State) -> float:
        """For how long the file has been seen as it is."""
        if name not in self._watched or self._watched[name][0] != state:
            self._watched[name] = state, time.monotonic()
        return time.monotonic() - self._watched[name][1]


def _read_views(files: Mapping[str, list[str]]) -> tuple[dict[str, Shot], list[str | None]]:
    """Each view's shot, and the hashes of all the files in their order."""
    shots, contents = {}, []
    for view, names in files.items():
        shots[view], hashes = _read(names)
        contents += hashes
    return shots, contents


def _read(names: list[str]) -> tuple[Shot, list[str | None]]:
    """The picture with any geometry, and the hash of each file's content."""
    if not names:
        return Shot(None, time.monotonic(), NO_FILE), []
    try:
        files = [_read_file(name) for name in names]
        pixels, depth = decode_pixels(files[0]), None
        if len(names) > 1:
            with naming(f"geometry {names[1]}"):
                depth = decode_depth(files[1], Path(names[1]))
    except BadInput as error:
        shot = Shot(None, time.monotonic(), Refusal(Code.UNREADABLE, f"unreadable: {error}"))
        return shot, [content_of(name) for name in names]
    return Shot(Frame(pixels, depth), time.monotonic()), [hash_of(data) for data in files]
