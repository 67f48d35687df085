"""A station's models: loading the one it starts with, and changing over to another."""

import contextlib
import queue
import threading
from collections.abc import Callable

from edged.config.schema import DEFAULT_RECIPE, LineConfig, StationConfig
from edged.errors import BadInput, naming
from edged.memory import release_freed_memory
from edged.model.inspector import Inspector
from edged.stations.chosen_recipes import UNKNOWN_RECIPE, chosen_recipe, is_stored, store_recipe
from edged.stations.part import Recipe

MAX_WAITING = 8

OnDone = Callable[[str | None], None]
"""Gets None on success, or else what went wrong."""


def load_recipe(config: StationConfig, name: str) -> Recipe:
    """Loaded, probed and warm. The unknown recipe has the default's model, and never runs it."""
    if name == UNKNOWN_RECIPE:
        return Recipe(name, load_recipe(config, DEFAULT_RECIPE).inspector)
    if name not in config.models:
        raise BadInput(f"no recipe {name!r}; this station has {', '.join(config.models)}")
    inspector = Inspector.load(config.models[name], colour_only=config.colour_only, threads=config.threads)
    has_geometry = config.source.kind == "folder" or config.geometry_source
    if inspector.needs_geometry and not has_geometry and not config.colour_only:
        raise BadInput(f"{config.models[name]} needs geometry: set geometry_source, or colour_only = true")
    return Recipe(name, inspector)


def load_chosen_recipe(line: LineConfig, station: str) -> Recipe:
    with naming(f"stations.{station}"):
        name = chosen_recipe(line, station)
        recipe = load_recipe(line.stations[station], name)
    if name != UNKNOWN_RECIPE and not is_stored(line.state_dir, station):
        with contextlib.suppress(OSError):  # the outbox still has it
            store_recipe(line.state_dir, station, name)
    return recipe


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
