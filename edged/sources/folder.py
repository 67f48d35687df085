"""A watched folder: each part once, in name order."""

import contextlib
import os
import time
from collections import OrderedDict
from collections.abc import Container, Generator, Iterable, Iterator
from pathlib import Path

import watchfiles

from edged.codes import Code, Refusal
from edged.config.schema import StationConfig
from edged.errors import BadInput
from edged.model.finding import MAIN_VIEW
from edged.pictures.finding import geometry_folders_beside, is_picture, walk
from edged.sources.arrival import Arrivals, Arrived, ViewFolder
from edged.sources.folder_scanner import FolderScanner
from edged.sources.judged_files import JudgedFiles
from edged.sources.missed_parts import MissedParts
from edged.sources.shot import Shot

POLL_S = 0.02
GEOMETRY_WAIT_S = 1.0
WATCH_AGAIN_S = 10
# The main camera has missed a part if its file is this many times `geometry_wait_ms` behind another view's.
MISSED_AFTER_WAITS = 10
MISSED = Refusal(Code.NO_FRAME, "no frame: only a further view has a file of this name")


class WatchedFolder:
    """For one thread."""

    def __init__(
        self,
        config: StationConfig,
        pictures: JudgedFiles,
        companions: JudgedFiles,
        unpaired: Container[str] = (),
        without: Iterable[Path] = (),
    ) -> None:
        """`pictures` have served a part, and so have `companions`: geometry, and the pictures of further views.

        `unpaired` are the pictures that lacked a companion. The folders `without` hold no parts.
        """
        self._config, self._pictures, self._companions = config, pictures, companions
        self._views = {
            view: ViewFolder(
                Path(own.source.address), Path(own.geometry_source.address) if own.geometry_source else None
            )
            for view, own in config.by_view.items()
        }
        self._folder = self._views[MAIN_VIEW].pictures
        own_folders = {folder for view in self._views.values() for folder in view if folder}
        beside = {folder for view in self._views.values() for folder in geometry_folders_beside(view.pictures)}
        self._without, self._companion_folders = (*without, *own_folders), (own_folders | beside) - {self._folder}
        companion_wait = config.geometry_wait_ms / 1000 if config.geometry_wait_ms else GEOMETRY_WAIT_S
        self._arrivals = Arrivals(
            self._views,
            companion_wait,
            companions.is_new,
            lambda name: name in unpaired or pictures.is_inherited(name),
            lambda name: name in pictures or name in companions,
        )
        self._missed_parts: dict[str, MissedParts] = {}
        for view in config.views:
            folder, wait = self._views[view].pictures, MISSED_AFTER_WAITS * companion_wait
            without = self._others_than(folder)
            self._missed_parts[view] = MissedParts(folder, self._folder, without, companions, unpaired, wait)
        self._views_are_watched = False
        self._missed: str | None = None
        """If one of the waiting names is of a part that the main camera missed, that name."""
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._scanner: FolderScanner | None = None
        self._changes = _changes_in(self._folder)
        self._due = 0.0

    @property
    def view_problems(self) -> dict[str, str | None]:
        """For each further view, why its folder cannot be read."""
        return {view: missed_parts.problem for view, missed_parts in self._missed_parts.items()}

    def close(self) -> None:
        self._changes.close()
        if self._scanner:
            self._scanner.stop()
        for missed_parts in self._missed_parts.values():
            missed_parts.stop()

    def upcoming(self) -> str | None:
        """The file whose turn it is. Raises BadInput while the folder cannot be listed."""
        if not self._views_are_watched:
            self._views_are_watched = True
            for missed_parts in self._missed_parts.values():
                missed_parts.start()
        if not self._waiting and not self._config.loop:
            self._collect_from_scanner()
        self._collect_missed_part()
        if not self._waiting and self._config.loop:
            self._waiting.update((name, None) for name, _ in self.list_files())
        while self._waiting and not self._is_to_be_judged(name := next(iter(self._waiting))):
            del self._waiting[name]
            self._arrivals.forget(name)
        return next(iter(self._waiting), None)

    def take(self, with_geometry: Container[str]) -> Arrived | None:
        """The upcoming file, or None if it is still on its way. The views `with_geometry` wait for that too."""
        if time.monotonic() < self._due:
            return None
        if arrived := self._arrivals.read(next(iter(self._waiting)), with_geometry, self._waiting):
            del self._waiting[arrived.name]
            was_missed = arrived.name == self._missed
            if was_missed:
                # No view is judged, because the recipe may have changed during the long wait.
                self._missed = None
                arrived.shots.update(dict.fromkeys(arrived.shots, Shot(None, time.monotonic(), MISSED)))
            if was_missed or not self._config.loop:
                for name, version in arrived.versions.items():
                    (self._pictures if name == arrived.name else self._companions).add(name, version)
            if self._config.fps:
                self._due = max(self._due + 1 / self._config.fps, time.monotonic() + 0.5 / self._config.fps)
        return arrived

    def wait(self) -> None:
        """For a moment, or until something happens."""
        if (early := self._due - time.monotonic()) > 0:
            time.sleep(min(early, POLL_S))
        elif self._waiting or self._scanner is None:
            time.sleep(POLL_S)
        elif changed := next(self._changes):
            self._collect_from_kernel(changed, self._scanner)

    def list_files(self) -> Iterator[tuple[str, os.stat_result]]:
        """Every picture that is in the folder now, judged or not. Any thread may ask."""
        if self._scanner:
            self._scanner.folder.require_same_disk()
        for _, names in walk(self._folder, self._others_than(self._folder)):
            for name in names:
                with contextlib.suppress(OSError):
                    yield name, os.stat(name)  # noqa: PTH116

    def _is_to_be_judged(self, name: str) -> bool:
        """A file that was removed unjudged gets its verdict. One that went away with its folder is found again."""
        if name == self._missed:
            return True
        if not self._pictures.is_new(name):
            return False
        if self._scanner is None or os.path.lexists(name):
            return True
        with contextlib.suppress(BadInput):
            return self._scanner.folder.is_same()
        return False

    def _others_than(self, folder: Path) -> tuple[Path, ...]:
        """The resolved folders that hold no pictures of this one's view, even if they lie inside it."""
        return tuple({path.resolve() for path in self._without} - {folder.resolve()})

    def _collect_missed_part(self) -> None:
        """One at a time, since its verdict uses up the files of the other views too."""
        for missed_parts in self._missed_parts.values():
            if not self._waiting and (name := missed_parts.take()):
                self._missed, self._waiting[name] = name, None

    def _collect_from_scanner(self) -> None:
        if self._scanner is None:
            next(self._changes)  # watching begins first, so that nothing falls between it and the listing
            without = self._others_than(self._folder)
            self._scanner = FolderScanner(
                self._folder, without, self._pictures, self._companions, self._companion_folders, self._waiting
            )
            self._scanner.start()
        if problem := self._scanner.problem:
            self._changes = _changes_in(self._folder)  # a folder that comes back is not the one that was watched
            raise BadInput(problem)
        while self._scanner.found:
            self._waiting.update(dict.fromkeys(filter(self._pictures.is_new, self._scanner.found.popleft())))

    def _collect_from_kernel(self, changed: set[str], scanner: FolderScanner) -> None:
        files = [name for name in changed if name.rpartition("/")[0] in scanner.folders and os.path.isfile(name)]  # noqa: PTH113
        self._waiting.update(dict.fromkeys(sorted(filter(is_picture, files))))
        # What is in a new subfolder, and what has gone, takes a listing to find out.
        scanner.kernel_tells = len(files) == len(changed)


def _changes_in(folder: Path) -> Generator[set[str]]:
    """The paths that the kernel says have changed, after POLL_S at most. Where it cannot say, none."""
    step = round(1000 * POLL_S)
    while True:
        # It fails past the kernel's limit on watches, and at a name that is not valid text.
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            for changes in watchfiles.watch(
                folder,
                watch_filter=None,
                debounce=step,
                step=step,
                rust_timeout=1,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                yield {path for _, path in changes}
        for _ in range(round(WATCH_AGAIN_S / POLL_S)):
            time.sleep(POLL_S)
            yield set()
