"""Which files have served a part. A new name, or content unlike what that name last held, is a new part."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import xxhash

from edged.errors import BadInput
from edged.files import read_bytes
from edged.pictures.reading import MAX_FILE_BYTES

# Writing over a file leaves no trace in its folder, so the files themselves are looked at in turn, this long at a time.
SWEEP_S = 0.001
# A camera that reuses one name reuses the latest.
LATEST = 16


class Version(NamedTuple):
    changed: int
    """The change time in nanoseconds. While it stays, so does the content."""
    content: str | None
    """None for a file that 0.2.0 judged."""


def content_of(path: Path) -> str | None:
    try:
        return xxhash.xxh3_64_hexdigest(read_bytes(path, MAX_FILE_BYTES))
    except BadInput:
        return None


class JudgedFiles:
    def __init__(self, known: Mapping[str, Version], on_gone: Callable[[set[str]], None]) -> None:
        self._known, self._on_gone = dict(known), on_gone
        self._latest: deque[str] = deque(maxlen=LATEST)
        self._sweep: deque[str] = deque()

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def add(self, name: str, version: Version) -> None:
        self._known[name] = version
        self._latest.append(name)

    def is_new(self, name: str) -> bool:
        """False for a file that is not there, or that was only touched."""
        if (known := self._known.get(name)) is None:
            return True
        try:
            status = os.stat(name)  # noqa: PTH116 (no Path is made, since this runs for very many files)
        except OSError:
            return False
        if status.st_ctime_ns == known.changed:
            return False
        content = content_of(Path(name))
        # 0.2.0 kept no content, so for its files only the date can tell.
        differs = content != known.content if known.content else status.st_mtime_ns > known.changed
        if differs:
            return True
        self._known[name] = Version(status.st_ctime_ns, content)
        return False

    def rewritten(self) -> list[str]:
        """Some of the names that hold a new part. Called again and again, it finds them all."""
        names, give_up = {name for name in self._latest if name in self._known}, time.monotonic() + SWEEP_S
        found = set(filter(self.is_new, names))
        self._sweep = self._sweep or deque(self._known)
        while self._sweep and time.monotonic() < give_up:
            if (name := self._sweep.popleft()) in self._known and self.is_new(name):
                found.add(name)
        return sorted(found)

    def keep_only(self, present: Iterable[str]) -> None:
        if gone := self._known.keys() - present:
            for name in gone:
                del self._known[name]
            self._on_gone(gone)

    def names(self) -> list[str]:
        return list(self._known)
