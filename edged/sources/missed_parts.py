"""Finds the parts that the main camera missed: a further view gets a file, and the main folder gets no namesake."""

import os
import time
from collections import deque
from collections.abc import Container
from pathlib import Path

from edged.pictures.finding import namesakes, walk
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
        self._folder, self._main_folder, self._without = folder, main_folder, without
        self._used, self._unpaired, self._wait = used, unpaired, wait
        self._listed: set[str] | None = None
        self._waiting_since: dict[str, float] = {}
        self._found: deque[str] = deque()

    def take(self) -> str | None:
        """The path that the main file of a missed part would have had."""
        while self._found:
            if self._lacks_main_file(name := self._found.popleft()):
                return str(self._in_main_folder(name))
        return None

    def _poll(self) -> None:
        if self._problem or not self._folder.is_dir() or self._has_rested(min(RESCAN_S, self._wait)):
            self._scan()

    def _list(self) -> None:
        def skips(_: str) -> bool:
            self._note_progress()
            return False

        names = {name for _, names in walk(self._folder, self._without, skips) for name in names}
        now = time.monotonic()
        if self._listed is None:
            self._listed = names
        elif names:  # an empty folder may be a share that is not mounted, and its files will come back
            self._waiting_since |= dict.fromkeys(sorted(names - self._listed), now)
            self._listed = names
        for name, since in list(self._waiting_since.items()):
            self._note_progress()
            if not self._lacks_main_file(name):
                del self._waiting_since[name]
            elif now - since > self._wait:
                del self._waiting_since[name]
                self._found.append(name)

    def _lacks_main_file(self, name: str) -> bool:
        if name in self._used or not os.path.lexists(name):
            return False
        return not any(str(main) in self._unpaired or main.exists() for main in namesakes(self._in_main_folder(name)))

    def _in_main_folder(self, name: str) -> Path:
        return self._main_folder / os.path.relpath(name, self._folder)
