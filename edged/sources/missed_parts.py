"""Finds the parts that the main camera missed: a further view gets a file, and the main folder gets no namesake."""

import os
import time
from collections import deque
from collections.abc import Container
from pathlib import Path

from edged.pictures.finding import namesakes, walk
from edged.sources.known_folder import KnownFolder
from edged.sources.scanner import RESCAN_S, Scanner


class MissedParts(Scanner):
    """For one further view. Its `problem` tells why that view's folder cannot be listed.

    Only a file that is seen to arrive counts. An older one may have had its verdict, and its main file been cleared.
    """

    def __init__(
        self,
        folder: Path,
        main_folder: Path,
        without: tuple[Path, ...],
        used: Container[str],
        unpaired: Container[str],
        wait: float,
    ) -> None:
        """The `used` files have served a part. The `unpaired` main files were judged before their companion came."""
        super().__init__()
        self._folder, self._main_folder, self._without = KnownFolder(folder), main_folder, without
        self._used, self._unpaired, self._wait = used, unpaired, wait
        self._listed: set[str] = set()
        self._listed_folder: os.stat_result | None = None
        self._waiting_since: dict[str, float] = {}
        self._found: deque[str] = deque()

    def take(self) -> str | None:
        """The path that the main file of a missed part would have had."""
        while self._found:
            if self._lacks_main_file(name := self._found.popleft()):
                return str(self._in_main_folder(name))
        return None

    def _poll(self) -> None:
        has_just_gone = not self._problem and not self._folder.path.is_dir()
        if has_just_gone or self._has_rested(seconds=min(RESCAN_S, self._wait)):
            self._scan()

    def _list(self) -> None:
        status = self._folder.status()
        listing = walk(self._folder.path, self._without, skip=self._note_name)
        names, now = {name for _, names in listing for name in names}, time.monotonic()
        if names:
            self._folder.note_files(status)
        self._folder.require_same_disk()
        # An empty folder may be a share that is not mounted. The files that it brings later are not new.
        if self._listed_folder is None or not (self._listed or os.path.samestat(status, self._listed_folder)):
            self._listed, self._listed_folder = names, status
        elif names:
            self._waiting_since |= dict.fromkeys(sorted(names - self._listed), now)
            self._listed = names
        for name, since in list(self._waiting_since.items()):
            self._note_progress()
            if not self._lacks_main_file(name):
                del self._waiting_since[name]
            elif now - since > self._wait:
                del self._waiting_since[name]
                self._found.append(name)

    def _note_name(self, _: str) -> bool:
        """A long listing is not stuck while names come. None of them is skipped."""
        self._note_progress()
        return False

    def _lacks_main_file(self, name: str) -> bool:
        if name in self._used or not os.path.lexists(name):
            return False
        return not any(str(main) in self._unpaired or main.exists() for main in namesakes(self._in_main_folder(name)))

    def _in_main_folder(self, name: str) -> Path:
        return self._main_folder / os.path.relpath(name, self._folder.path)
