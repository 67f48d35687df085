"""Finds the parts that the main camera missed: a further view has a file, and the main folder gets no namesake."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Container, Iterator
from pathlib import Path

from edged.errors import BadInput
from edged.pictures.finding import namesakes, walk
from edged.sources.folder_scanner import RESCAN_S, REST
from edged.sources.judged_files import JudgedFiles


class LoneFiles:
    """For one view. It lists that view's folder on a thread of its own."""

    def __init__(
        self,
        folder: Path,
        main_folder: Path,
        without: tuple[Path, ...],
        companions: JudgedFiles,
        unpaired: Container[str],
        wait: float,
    ) -> None:
        """A file is lone after `wait` seconds. The `unpaired` main pictures were judged before their companion came."""
        self._folder, self._main_folder, self._without = folder, main_folder, without
        self._companions, self._unpaired, self._wait = companions, unpaired, wait
        self._first_seen: dict[str, float] = {}
        self._overdue: deque[str] = deque()
        self._stop = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="lone files", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def next_missing(self) -> str | None:
        """The path that the main picture of a missed part would have had."""
        while self._overdue:
            if self._is_lone(name := self._overdue.popleft()):
                return str(self._in_main_folder(name))
        return None

    def _run(self) -> None:
        listing_took = 0.0
        while not self._stop.wait(max(min(RESCAN_S, self._wait), REST * listing_took)):
            now = time.monotonic()
            with contextlib.suppress(BadInput, OSError):  # the station tells of a folder that is lost
                self._first_seen = {name: self._first_seen.get(name, now) for name in self._list_lone()}
            listing_took = time.monotonic() - now
            if not self._overdue:
                self._overdue.extend([name for name, seen in self._first_seen.items() if now - seen > self._wait])

    def _list_lone(self) -> Iterator[str]:
        for _, names in walk(self._folder, self._without, skip=self._companions.__contains__):
            yield from filter(self._is_lone, names)

    def _is_lone(self, name: str) -> bool:
        if name in self._companions or not os.path.lexists(name):
            return False
        return not any(str(main) in self._unpaired or main.exists() for main in namesakes(self._in_main_folder(name)))

    def _in_main_folder(self, name: str) -> Path:
        return self._main_folder / os.path.relpath(name, self._folder)
