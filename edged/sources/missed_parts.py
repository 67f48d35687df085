"""Finds the parts that the main camera missed: a further view gets a file, and the main folder gets no namesake."""

import os
import threading
import time
from collections import deque
from collections.abc import Container
from pathlib import Path

from edged.errors import BadInput
from edged.pictures.finding import namesakes, walk
from edged.sources.folder_scanner import RESCAN_S, REST


class MissedParts:
    """For one further view. It lists that view's folder on a thread of its own.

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
        self._folder, self._main_folder, self._without = folder, main_folder, without
        self._used, self._unpaired, self._wait = used, unpaired, wait
        self.problem: str | None = None
        """Why the folder cannot be listed."""
        self._listed: set[str] | None = None
        self._waiting_since: dict[str, float] = {}
        self._found: deque[str] = deque()
        self._stop = threading.Event()

    def start(self) -> None:
        """The first listing is made at once."""
        self._scan()
        threading.Thread(target=self._run, name="missed parts", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def take(self) -> str | None:
        """The path that the main file of a missed part would have had."""
        while self._found:
            if self._lacks_main_file(name := self._found.popleft()):
                return str(self._in_main_folder(name))
        return None

    def _run(self) -> None:
        scan_took = 0.0
        while not self._stop.wait(max(min(RESCAN_S, self._wait), REST * scan_took)):
            started = time.monotonic()
            self._scan()
            scan_took = time.monotonic() - started

    def _scan(self) -> None:
        try:
            names = {name for _, names in walk(self._folder, self._without) for name in names}
            self._follow(names)
        except (BadInput, OSError) as error:
            self.problem = str(error)
        else:
            self.problem = None

    def _follow(self, names: set[str]) -> None:
        now = time.monotonic()
        if self._listed is None:
            self._listed = names
        elif names:  # an empty folder may be a share that is not mounted, and its files will come back
            self._waiting_since |= dict.fromkeys(sorted(names - self._listed), now)
            self._listed = names
        for name, since in list(self._waiting_since.items()):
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
