"""A watched folder as the source of a station's parts."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from edged.background import in_thread, post
from edged.config.schema import StationConfig, view_key
from edged.errors import BadInput, EdgedError
from edged.model.finding import MAIN_VIEW
from edged.pictures.finding import part_name
from edged.sources.folder import WatchedFolder
from edged.sources.scanner import NO_ANSWER, STUCK_S
from edged.stations.file_recipes import FileRecipes
from edged.stations.folder_memory import FolderMemory
from edged.stations.model_queue import ModelQueue
from edged.stations.read_ahead import ReadAhead
from edged.stations.recipes import Recipes
from edged.stations.services import Services
from edged.stations.status import StationStatus
from edged.stations.triggers import Requested
from edged.storage.chosen_recipes import Choice

RETRY_S = 0.5


class FolderIntake:
    def __init__(
        self,
        config: StationConfig,
        queues: Mapping[str, ModelQueue],
        status: StationStatus,
        services: Services,
        recipes: Recipes,
    ) -> None:
        self._config, self._status, self._services = config, status, services
        self._coordinator, self._loop = queues[MAIN_VIEW].coordinator, asyncio.get_running_loop()
        self.requested: dict[str, Requested] = {}
        """It takes no triggers."""
        self._read_ahead = ReadAhead(queues, services.outputs)
        self._memory = FolderMemory(status.station, services.journal)
        self._folder = WatchedFolder(
            config, self._memory.pictures, self._memory.companions, self._memory.unpaired, services.picture_folders
        )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="folder", daemon=True)
        self._reading = threading.Lock()
        """Held from choosing a file's recipe until the file is a part."""
        self._reading_since: float | None = None
        self._problem: str | None = None
        self.file_recipes = FileRecipes(recipes, self._memory)

    @property
    def is_working(self) -> bool:
        return self._thread.is_alive() or self._thread.ident is None or self._stop.is_set()

    async def start(self) -> None:
        if not self._config.loop:
            await self._memory.load()
        for view in self._config.by_view:
            self._status.set_source(view_key(view, "source"), None)
        self._thread.start()

    async def stop(self, seconds: float) -> None:
        self._stop.set()
        if self._thread.is_alive():
            await in_thread(self._thread.join, 1)
        await self._read_ahead.finish(seconds)

    def maintain(self) -> None:
        since = self._reading_since
        stuck = since is not None and time.monotonic() - since > STUCK_S
        problem = NO_ANSWER if stuck else self._problem
        problems = {view_key(view, "source"): text for view, text in self._folder.view_problems.items()}
        for key, text in (problems | {"source": problem}).items():
            if self._thread.is_alive() and not self._stop.is_set() and text != self._status.sources.get(key):
                self._status.set_source(key, text)

    @contextlib.asynccontextmanager
    async def changing_over(self, recipe: str) -> AsyncIterator[Choice]:
        """No file is read meanwhile. Those that wait are parts of the product that ran until now."""
        if self._config.loop:
            yield Choice(recipe=recipe)
            return
        if self._problem or not await in_thread(self._reading.acquire, True, STUCK_S):
            raise EdgedError(f"it is not known which files are waiting: {self._problem or NO_ANSWER}")
        try:
            yield await in_thread(self._choice, recipe)
        finally:
            self._reading.release()

    def _choice(self, recipe: str) -> Choice:
        try:
            return self.file_recipes.choice_for(recipe, self._coordinator.recipe, self._folder.list_files())
        except BadInput as error:
            raise BadInput(f"it is not known which files are waiting: {error}") from None

    def _run(self) -> None:
        with contextlib.closing(self._folder):
            while self._read_ahead.wait_for_room(self._stop):
                try:
                    with self._reading:
                        self._reading_since = time.monotonic()
                        found = self._read_next()
                    problem = None
                except (BadInput, OSError) as error:
                    found, problem = False, str(error)
                self._reading_since = None
                if problem != self._problem:
                    self._problem = problem
                    post(self._loop, self.maintain)
                if problem:
                    self._stop.wait(RETRY_S)
                elif not found:
                    self._folder.wait()

    def _read_next(self) -> bool:
        if self._memory.doubts_every_file:
            self._memory.doubt_only(name for name, _ in self._folder.list_files() if self._memory.pictures.is_new(name))
        if (name := self._folder.upcoming()) is None:
            self.file_recipes.note_idle()
            return False
        recipe = self.file_recipes.recipe_of(name, self._coordinator.recipe)
        with_geometry = [view for view, model in recipe.models.items() if model.needs_geometry]
        if (arrived := self._folder.take(with_geometry)) is None:
            return False
        part = self._coordinator.new_part(part_name(name), recipe)
        for view in part.views.keys() & arrived.shots.keys():
            shot = arrived.shots[view]
            part.views[view].show(replace(shot, frame=shot.frame and self._services.shared.copy_frame(shot.frame)))
        if not self._config.loop:
            part.replayed, part.facts = self._memory.is_doubtful(name), self._memory.facts_of(arrived)
            self.file_recipes.note_read(name, part)
        self._read_ahead.add(part)
        return True
