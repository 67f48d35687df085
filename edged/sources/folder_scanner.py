"""Finds the new parts in a watched folder by listing it.

The kernel tells of most new files sooner. But it knows nothing of what another PC writes to a network share.
"""

import time
from collections import deque
from collections.abc import Iterable, Sized
from pathlib import Path

from edged.errors import BadInput
from edged.pictures.finding import walk
from edged.sources.arrival import State, age_of, state_of
from edged.sources.judged_files import JudgedFiles
from edged.sources.known_folder import KnownFolder
from edged.sources.scanner import Scanner

# The thread rests only this many times as long as a listing took, if nothing else would find a new file.
SHORT_REST = 4
# With this many files waiting, the reader needs no more yet.
BUSY = 100


class FolderScanner(Scanner):
    def __init__(
        self,
        folder: Path,
        without: tuple[Path, ...],
        pictures: JudgedFiles,
        companions: JudgedFiles,
        companion_folders: Iterable[Path],
        waiting: Sized,
    ) -> None:
        super().__init__()
        self.folder = KnownFolder(folder)
        self._without, self._pictures, self._companions = without, pictures, companions
        self._companion_folders = [KnownFolder(path) for path in companion_folders]
        self._waiting = waiting
        self.found: deque[list[str]] = deque()
        """Lists of the files that may be new parts, for the reader to take."""
        self.folders: dict[str, State] = {}
        """Those that hold parts, by the last listing."""
        self.kernel_tells = False
        """Set by the reader whenever the kernel has told of a change."""

    def _poll(self) -> None:
        if self.found or len(self._waiting) > BUSY:
            return
        if self._should_scan():
            self._scan()
        if rewritten := self._pictures.rewritten():
            self.found.append(rewritten)

    def _should_scan(self) -> bool:
        """When a folder's time changes, and now and then anyway: on a share that time cannot be trusted."""
        if self._problem or self._has_rested():
            return True
        if self.kernel_tells or not self._has_rested(seconds=0, listings=SHORT_REST):
            return False
        return any(state_of(path) != state for path, state in self.folders.items())

    def _list(self) -> None:
        started = time.monotonic()
        self.kernel_tells = False
        judged: set[str] = set()

        def is_judged(name: str) -> bool:
            self._note_progress()
            if name in self._pictures:
                judged.add(name)
            return name in judged

        status, listing = self.folder.status(), list(walk(self.folder.path, self._without, is_judged))
        new = [name for _, names in listing for name in names]
        if new or judged:
            self.folder.note_files(status)
        self.folder.require_same_disk()
        # Another empty folder in its place may be an unmounted share, which shows nothing of what has gone.
        if self.folder.is_same():
            self._pictures.forget_gone(may_be_there=judged.__contains__)
            self._forget_gone_companions()
        # A folder that changed during the listing, or within a tick of its clock, is listed again.
        too_new = time.monotonic() - started + 0.05
        states = {str(folder): state_of(folder) for folder, _ in listing}
        self.folders = {path: state if age_of(state) > too_new else None for path, state in states.items()}
        if new:
            self.found.append(new)

    def _forget_gone_companions(self) -> None:
        """Those of a share that is away stay known. Otherwise each could serve a second part when it comes back."""
        away = tuple(f"{folder.path}/" for folder in self._companion_folders if _may_be_away(folder))
        self._companions.forget_gone(may_be_there=lambda name: name.startswith(away))


def _may_be_away(folder: KnownFolder) -> bool:
    """A folder that holds pictures is the real one, and is known as that from then on."""
    try:
        if folder.is_same():
            return False
        status = folder.status()
        if any(names for _, names in walk(folder.path)):
            folder.note_files(status)
        return not folder.is_same()  # it may have gone during the listing
    except BadInput, OSError:
        return True
