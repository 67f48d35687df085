"""How far the daemon has got in telling others, noted where no fault of the disk can reach.

A verdict goes out even when the disk is slow or full. If a kill comes then, the journal cannot know what it
missed. This note can: it is in memory that outlives the process, though not the PC.
"""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import NamedTuple


class Told(NamedTuple):
    """The journal's numbers of the first and the last thing that a run told."""

    first: int
    last: int


class DeliveryNote:
    """The numbers are an empty file's two times, because setting those needs no space and never waits."""

    def __init__(self, state_dir: Path, *, is_new: bool = False) -> None:
        """What was noted for an earlier folder of that name says nothing of one that `is_new`."""
        folder = Path(os.environ.get("RUNTIME_DIRECTORY", "/dev/shm").partition(":")[0])
        name = hashlib.sha256(os.fsencode(state_dir.resolve())).hexdigest()[:16]
        self._path = folder / f"edged-{os.getuid()}-{name}"
        self._descriptor: int | None = None
        self.earlier: Told | None = None
        """What the run before this one left, if it did not stop cleanly."""
        with contextlib.suppress(OSError):
            existed = self._path.exists() and not is_new
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
            status = os.fstat(descriptor)
            if status.st_uid == os.getuid():
                self._descriptor = descriptor
                if existed:
                    self.earlier = Told(status.st_atime_ns, status.st_mtime_ns)
                else:
                    self.note(0, 0)

    def note(self, first: int, last: int) -> None:
        if self._descriptor is not None:
            os.utime(self._descriptor, ns=(first, last))

    def close(self, *, all_stored: bool) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            if all_stored:
                self._path.unlink(missing_ok=True)
