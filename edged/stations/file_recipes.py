"""Which recipe judges a file: the one that ran when the file came, whatever changeover or reload has followed."""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Iterable

from edged.errors import EdgedError
from edged.stations.folder_memory import FolderMemory
from edged.stations.part import Part, Recipe
from edged.stations.recipes import Recipes, unknown
from edged.storage.chosen_recipes import UNKNOWN_RECIPE, Choice, WaitingFile


class FileRecipes:
    """It is made on the event loop, and then used by one other thread at a time."""

    def __init__(self, recipes: Recipes, memory: FolderMemory) -> None:
        self._recipes, self._memory, self._loop = recipes, memory, asyncio.get_running_loop()
        self.in_use: tuple[Recipe, ...] = ()
        """The earlier ones that waiting files may still need."""
        self._by_file: dict[str, Recipe] = {}
        self._under_way: deque[tuple[str, Part]] = deque()

    def note_read(self, name: str, part: Part) -> None:
        """Until its verdict is out, a kill would leave the file waiting."""
        while self._under_way and self._under_way[0][1].told:
            self._under_way.popleft()
        self._under_way.append((name, part))
        self._by_file.pop(name, None)

    def note_idle(self) -> None:
        self.in_use, self._by_file = (), {}

    def choice_for(self, following: str, running: Recipe, files: Iterable[tuple[str, os.stat_result]]) -> Choice:
        """What to store before `running` makes way. `files` are all that the folder holds now."""
        under_way = {name: part.recipe.name for name, part in self._under_way if not part.told}
        waiting, newest = {}, 0
        for name, status in files:
            newest = max(newest, status.st_ctime_ns)
            if name in under_way or self._memory.pictures.is_new(name):
                earlier = under_way.get(name) or self._came_under(name, status)
                waiting[name] = WaitingFile(status.st_mtime_ns, status.st_size, earlier or running.name)
                if earlier is None:
                    self._by_file[name] = running
        self.in_use += (running,)
        newest = self._recipes.choice.newest_change if following == running.name else newest
        return Choice.model_construct(recipe=following, waiting=waiting, newest_change=newest)

    def recipe_of(self, name: str, running: Recipe) -> Recipe:
        """After a restart this may have to load an earlier one."""
        came_under = None
        if name in self._recipes.choice.waiting or self._memory.is_doubtful(name):
            with contextlib.suppress(OSError):
                came_under = self._came_under(name, os.stat(name))  # noqa: PTH116
        if came_under is None:
            return running
        if name in self._by_file:
            return self._by_file[name]
        loaded = (recipe for recipe in (running, *self.in_use) if recipe.name == came_under)
        return next(loaded, None) or self._load(came_under, running)

    def _came_under(self, name: str, status: os.stat_result) -> str | None:
        """None for a file that came after the last change."""
        choice = self._recipes.choice
        if (waiting := choice.waiting.get(name)) and waiting[:2] == (status.st_mtime_ns, status.st_size):
            return waiting.recipe
        if self._memory.is_doubtful(name) and status.st_ctime_ns <= choice.newest_change:
            return UNKNOWN_RECIPE
        return None

    def _load(self, name: str, running: Recipe) -> Recipe:
        try:
            loading = self._recipes.load(self._recipes.config, name)
            self.in_use += (asyncio.run_coroutine_threadsafe(loading, self._loop).result(),)
        except EdgedError as error:
            return unknown(running, f"it came under {name}: {error}")
        return self.in_use[-1]
