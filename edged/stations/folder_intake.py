"""A watched folder as the source of a station's parts, with what must be remembered of its files."""

import os
import threading
import time

from edged.config.schema import StationConfig
from edged.errors import BadInput
from edged.outputs.bundle import Outputs
from edged.outputs.outbox import Fact, Facts
from edged.sources.arrival import Arrived, state_of
from edged.sources.camera import Camera
from edged.sources.folder import WatchedFolder
from edged.sources.judged_files import JudgedFiles, Version
from edged.stations.intake import WAIT_S, OnStatus
from edged.stations.part import Part, Recipe
from edged.stations.recipes import load_recipe
from edged.stations.triggers import Requested, Workplace

# The kinds of fact that a folder keeps in the outbox, each by file name.
PICTURES, GEOMETRY, CONTENT, CAME_UNDER = "file", "geometry", "content", "came under"


class FolderIntake:
    def __init__(
        self, station: str, config: StationConfig, place: Workplace, outputs: Outputs, on_status: OnStatus
    ) -> None:
        self._station, self._config, self._place, self._outputs = station, config, place, outputs
        self._on_status = on_status
        self.cameras: dict[str, Camera] = {}
        self.requested: Requested | None = None
        self._stop = threading.Event()
        self._folder: WatchedFolder | None = None
        self._problem: str | None = None
        self._making = threading.Lock()
        self._came_under: dict[str, str] = {}
        self._earlier: dict[str, Recipe] = {}

    def start(self) -> None:
        self._on_status("source", None)

    def stop(self) -> None:
        self._stop.set()

    def take(self) -> Part | None:
        folder = self._watched()
        if self._outputs.mqtt.is_behind:  # files can wait, and verdicts that queue up go stale
            self._stop.wait(0.002)
            return None
        try:
            found, problem = folder.next(self._place.needs_geometry()), None
        except (BadInput, OSError) as error:
            found, problem = None, str(error)
            self._stop.wait(5 * WAIT_S)
        if problem != self._problem:
            self._problem = problem
            self._on_status("source", problem)
        if found is None:
            return None
        part = self._place.new_part(os.fsencode(found.path.stem).decode(errors="replace"), found.shot.captured)
        part.show(found.shot)
        part.can_wait = True
        if not self._config.loop:
            part.facts = self._facts(found)
            self._use_recipe_of_its_time(part, found)
        return part if self._place.desk.open(part) else None

    def before_changeover(self, running: Recipe) -> None:
        """The files that are waiting now are parts of the product that ran until now, even after a restart."""
        if self._config.loop:
            return
        try:
            states = {name: state_of(name) for name in self._watched().unjudged() if name not in self._came_under}
        except BadInput:  # a folder that is not there has nothing waiting
            return
        waiting = {name: running.name for name, state in states.items() if state}
        self._outputs.outbox.commit(facts={Fact(self._station, CAME_UNDER, name): running.name for name in waiting})
        if waiting:
            self._earlier[running.name] = running
        self._came_under.update(waiting)

    def _use_recipe_of_its_time(self, part: Part, found: Arrived) -> None:
        if (name := self._came_under.pop(str(found.path), None)) is None:
            return
        part.facts = {**part.facts, Fact(self._station, CAME_UNDER, str(found.path)): None}
        try:
            if name not in self._earlier:
                began = time.monotonic()
                self._earlier[name] = load_recipe(self._config, name)
                part.due += time.monotonic() - began
            part.recipe = self._earlier[name]
        except BadInput as error:
            part.frame, part.excuse = None, f"recipe unknown: it came under {name}: {error}"
        if not self._came_under:
            self._earlier.clear()

    def _watched(self) -> WatchedFolder:
        """Made at first need, when the last part of any earlier intake has its verdict."""
        with self._making:
            if self._folder is None:
                self._came_under = self._outputs.outbox.facts(self._station, CAME_UNDER)
                judged = self._judged(PICTURES), self._judged(GEOMETRY)
                self._folder = WatchedFolder(self._config, *judged, self._stop, self._outputs.picture_folders)
            return self._folder

    def _judged(self, kind: str) -> JudgedFiles:
        outbox, station = self._outputs.outbox, self._station
        times, contents = ({} if self._config.loop else outbox.facts(station, one) for one in (kind, CONTENT))

        def forget(names: set[str]) -> None:
            outbox.commit(facts={Fact(station, one, name): None for name in names for one in (kind, CONTENT)})

        return JudgedFiles({name: Version(changed, contents.get(name)) for name, changed in times.items()}, forget)

    def _facts(self, found: Arrived) -> Facts:
        facts: dict[Fact, object] = {}
        for kind, (file, version) in zip((PICTURES, GEOMETRY), found.versions.items(), strict=False):
            facts[Fact(self._station, kind, str(file))] = version.changed
            facts[Fact(self._station, CONTENT, str(file))] = version.content
        return facts
