"""A station's recipes: loading one, and remembering which was chosen."""

import asyncio
import contextlib
from functools import partial
from pathlib import Path

from edged.background import in_thread
from edged.codes import Code, Refusal
from edged.config.schema import DEFAULT_RECIPE, LineConfig, StationConfig
from edged.errors import BadInput
from edged.model.manifest import Manifest
from edged.stations.part import Recipe
from edged.stations.services import Services
from edged.storage.chosen_recipes import UNKNOWN_RECIPE, Choice, chosen_fact, chosen_recipe, is_stored, store_choice
from edged.workers.model import Model

STORE_S = 10


def unknown(stand_in: Recipe, cause: str) -> Recipe:
    """The recipe of parts whose product is not known."""
    return Recipe(UNKNOWN_RECIPE, stand_in.models, Refusal(Code.RECIPE_UNKNOWN, f"recipe unknown: {cause}"))


def require_geometry_source(config: StationConfig, recipe: str, *, needs_geometry: bool) -> None:
    has_geometry = config.source.kind == "folder" or config.geometry_source
    if needs_geometry and not has_geometry and not config.colour_only:
        raise BadInput(f"{config.models[recipe]} needs geometry: set geometry_source, or colour_only = true")


def require_shadow_to_fit(config: StationConfig, shadow: Manifest, running: Manifest) -> None:
    """Waiting for geometry that only the shadow needs would delay verdicts."""
    if shadow.input.geometry and not running.input.geometry and not config.colour_only:
        raise BadInput("the shadow needs geometry, which is read only for a running model that needs it too")


class Recipes:
    def __init__(self, station: str, config: StationConfig, choice: Choice, services: Services) -> None:
        self.config, self.choice = config, choice
        self._station, self._services = station, services
        self._disk = services.recipe_disk

    @classmethod
    async def read(cls, line: LineConfig, station: str, services: Services) -> Recipes:
        """As the last run left them. Raises BadInput if the chosen one is no longer listed."""
        recipes = cls(station, line.stations[station], await in_thread(chosen_recipe, line, station), services)
        if recipes.choice.recipe != UNKNOWN_RECIPE and not await in_thread(is_stored, line.state_dir, station):
            with contextlib.suppress(BadInput):  # the journal still has it
                await recipes.choose(recipes.choice)
        return recipes

    async def load(self, config: StationConfig, name: str) -> Recipe:
        """Loaded, probed and warm. Raises EdgedError."""
        if name == UNKNOWN_RECIPE:
            return unknown(await self.load(config, DEFAULT_RECIPE), "it is not known which product this is")
        if name not in config.models:
            raise BadInput(f"no recipe {name!r}; this station has {', '.join(config.models)}")
        models = {}
        with self._services.models.keeping_all():
            for view, own in config.by_view.items():
                models[view] = await self._services.models.load(
                    own.models[name], colour_only=own.colour_only, threads=own.threads
                )
                require_geometry_source(own, name, needs_geometry=models[view].needs_geometry)
        return Recipe(name, models)

    async def load_shadow(self, path: Path, recipe: Recipe) -> Model:
        """Raises EdgedError."""
        shadow = await self._services.models.load(path, colour_only=self.config.colour_only, threads=1, is_shadow=True)
        require_shadow_to_fit(self.config, shadow.manifest, recipe.model.manifest)
        return shadow

    async def choose(self, choice: Choice) -> None:
        """Raises BadInput unless the choice is on the disk."""
        store = partial(self._disk.run, store_choice, self._services.state_dir, self._station)
        try:
            await asyncio.wait_for(store(choice), STORE_S)
        except OSError as error:
            # The write may yet land, so the old choice follows it.
            store(self.choice).add_done_callback(asyncio.Future.exception)
            cause = error.strerror or "the disk does not answer"
            raise BadInput(f"the choice cannot be stored, and a restart would undo it: {cause}") from None
        self.choice = choice
        self._services.journal.remember({chosen_fact(self._station): choice.recipe})
