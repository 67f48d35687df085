"""Which files have served a part. A new name, or content unlike what that name last held, is a new part."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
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


def hash_of(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def content_of(name: str) -> str | None:
    try:
        return hash_of(read_bytes(Path(name), MAX_FILE_BYTES))
    except BadInput:
        return None


class JudgedFiles:
    """One thread adds files, while another looks for those that have changed or gone."""

    def __init__(self, on_change: Callable[[str, Version | None], None]) -> None:
        """`on_change` hears of a file that was only touched, or has gone."""
        self._known: dict[str, Version] = {}
        self._on_change = on_change
        self._latest: deque[str] = deque(maxlen=LATEST)
        self._sweep: deque[str] = deque()
        self._changing = threading.Lock()

    def __contains__(self, name: object) -> bool:
        return name in self._known

    def __len__(self) -> int:
        return len(self._known)

    def restore(self, versions: Iterable[tuple[str, Version]]) -> None:
        self._known.update(versions)

    def add(self, name: str, version: Version) -> None:
        with self._changing:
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
        content = content_of(name)
        # 0.2.0 kept no content, so for its files only the date can tell.
        differs = content != known.content if known.content else status.st_mtime_ns > known.changed
        if differs:
            return True
        self._update(name, known, Version(status.st_ctime_ns, content))
        return False

    def is_inherited(self, name: str) -> bool:
        """Judged by a version that kept no content."""
        return (known := self._known.get(name)) is not None and known.content is None

    def rewritten(self) -> list[str]:
        """Some of the names that hold a new part. Called again and again, it finds them all."""
        names, give_up = {name for name in list(self._latest) if name in self._known}, time.monotonic() + SWEEP_S
        found = set(filter(self.is_new, names))
        self._sweep = self._sweep or deque(self._known)
        while self._sweep and time.monotonic() < give_up:
            if (known := self._known.get(name := self._sweep.popleft())) is None:
                continue
            if self.is_new(name):
                found.add(name)
            elif known.content is None and (content := content_of(name)) and not self.is_new(name):
                self._update(name, known, known._replace(content=content))
        return sorted(found)

    def forget_gone(self, may_be_there: Callable[[str], bool]) -> None:
        """A name that `may_be_there` is kept, with no further look."""
        for name in [name for name in list(self._known) if not may_be_there(name)]:
            with self._changing:
                if not os.path.lexists(name):
                    del self._known[name]
                    self._on_change(name, None)

    def _update(self, name: str, old: Version, new: Version) -> None:
        with self._changing:
            if self._known.get(name) == old:
                self._known[name] = new
                self._on_change(name, new)
