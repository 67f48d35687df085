"""A station's models: loading the one it starts with, and changing over to another."""

import queue
import threading
from collections.abc import Callable

from edged.config.schema import DEFAULT_RECIPE, StationConfig
from edged.errors import BadInput, naming
from edged.memory import release_freed_memory
from edged.model.inspector import Inspector
from edged.outputs.outbox import Fact, FactReader, Outbox
from edged.stations.part import Recipe

MAX_WAITING = 8

OnDone = Callable[[str | None], None]
"""Gets None on success, or else what went wrong."""


def load_recipe(config: StationConfig, name: str) -> Recipe:
    """Loaded, probed and warm."""
    if name not in config.models:
        raise BadInput(f"no recipe {name!r}; this station has {', '.join(config.models)}")
    inspector = Inspector.load(config.models[name], colour_only=config.colour_only, threads=config.threads)
    has_geometry = config.source.kind == "folder" or config.geometry_source
    if inspector.needs_geometry and not has_geometry and not config.colour_only:
        raise BadInput(f"{config.models[name]} needs geometry: set geometry_source, or colour_only = true")
    return Recipe(name, inspector)


def chosen_recipe(station: str, config: StationConfig, facts: FactReader) -> str:
    """The recipe last chosen. If it is gone, that is an error: another product's must not stand in."""
    name: str = facts(station, "recipe").get("chosen", DEFAULT_RECIPE)
    if name not in config.models:
        raise BadInput(
            f"{name} is the running recipe, by the last changeover. "
            "List it under recipes again, and remove it after a changeover to another"
        )
    return name


def load_chosen_recipe(station: str, config: StationConfig, outbox: Outbox) -> Recipe:
    with naming(f"stations.{station}"):
        return load_recipe(config, chosen_recipe(station, config, outbox.facts))


def remember_recipe(station: str, recipe: Recipe, outbox: Outbox) -> None:
    outbox.commit(facts={Fact(station, "recipe", "chosen"): recipe.name})


class Changeovers:
    """Runs requests one at a time, beside inspection."""

    def __init__(self, change: Callable[[str], None]) -> None:
        self._change = change
        self._requests: queue.Queue[tuple[str, OnDone] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._run, name="changeover", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._requests.put(None)

    def request(self, name: str, on_done: OnDone) -> None:
        if self._requests.qsize() >= MAX_WAITING:
            on_done(f"{MAX_WAITING} changeovers are already waiting")
        else:
            self._requests.put((name, on_done))

    def _run(self) -> None:
        for name, on_done in iter(self._requests.get, None):
            try:
                self._change(name)
            except Exception as error:  # whatever it was, the old model is still running
                on_done(str(error) or repr(error))
            else:
                on_done(None)
            release_freed_memory()
