"""One station: where its parts come from, the coordinator that holds them to the deadline, and its state."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from edged.codes import Code, Refusal
from edged.config.schema import StationConfig, view_key
from edged.errors import BadInput, EdgedError
from edged.model.finding import Finding
from edged.stations.camera_intake import CameraIntake
from edged.stations.coordinator import Coordinator
from edged.stations.folder_intake import FolderIntake
from edged.stations.interface import Event, StationState
from edged.stations.model_queue import ModelQueue
from edged.stations.part import Part, Recipe
from edged.stations.recipes import Recipes
from edged.stations.services import Services
from edged.stations.shadow import Shadow
from edged.stations.status import StationStatus
from edged.stations.trends import Trends
from edged.storage.changes import Fact
from edged.storage.chosen_recipes import UNKNOWN_RECIPE, Choice
from edged.verdict import Verdict
from edged.workers.model import Model

# How long parts under way get to finish when their source stops.
FINISH_S = 1.0
MAX_LATE_S = 0.25
MAX_CHANGEOVERS = 8
# The kind of fact for a trigger that has no verdict yet.
OPEN_TRIGGER = "open"
RESTARTED = Refusal(Code.DAEMON_RESTARTED, "daemon restarted")
log = logging.getLogger(__name__)


class Station:
    """It is a `StationControl`, which says what `trigger` and `change_over` promise."""

    def __init__(self, name: str, recipes: Recipes, recipe: Recipe, services: Services) -> None:
        self.name, self.recipes = name, recipes
        self.status = StationStatus(name, self.config, recipe, services.outputs)
        self.switching = asyncio.Lock()
        """Held by a changeover or a reload, from loading its model until that model runs."""
        self._services, self._outputs = services, services.outputs
        self._coordinator = Coordinator(recipe, self.config.deadline_ms / 1000, self._on_decided)
        self._queues: dict[str, ModelQueue] = {}
        """By view. One that a reload takes away stays, for the parts that are still under way."""
        self._shadow: Shadow | None = None
        self._trigger_keys = (f"{self._outputs.boot}-{number}" for number in itertools.count())
        self._changeovers: set[asyncio.Task[None]] = set()
        self._outputs.show(self.state)
        self._use(recipe)
        self.intake = self._make_intake()

    @property
    def config(self) -> StationConfig:
        return self.recipes.config

    @property
    def state(self) -> StationState:
        return self.status.state

    @property
    def details_now(self) -> dict[str, str | None]:
        return self._trends.complaints(now=True)

    @property
    def recipe(self) -> Recipe:
        return self._coordinator.recipe

    @property
    def models_in_use(self) -> list[Model]:
        """A model that serves two views is named twice, so that they are judged side by side."""
        earlier = self.intake.file_recipes.in_use if isinstance(self.intake, FolderIntake) else ()
        of_parts = (part.recipe for part in itertools.chain(self._coordinator, *self._queues.values()))
        by_view = {pair for recipe in (self.recipe, *earlier, *of_parts) for pair in recipe.models.items()}
        shadow = self._shadow and self._shadow.model
        return [model for _, model in by_view] + ([shadow] if shadow else [])

    @property
    def is_working(self) -> bool:
        """False if a restart may help. A lost camera is not that."""
        return self.intake.is_working and self._model_problem() is None

    async def start(self) -> None:
        await self._answer_for_last_run()
        await self.intake.start()

    async def stop(self) -> None:
        """Parts under way get a moment to finish; the rest are answered as not inspected."""
        self.status.set_stopped()
        for changeover in self._changeovers:
            changeover.cancel()
        give_up = time.monotonic() + FINISH_S

        def is_worth_waiting() -> bool:
            return len(self._coordinator) > 0 and time.monotonic() < give_up

        # A triggered part still needs the camera for its frame.
        while self.intake.requested and is_worth_waiting():
            await asyncio.sleep(0.002)
        await self.intake.stop(FINISH_S)
        while is_worth_waiting():
            await asyncio.sleep(0.002)
        self._coordinator.stop()
        self._replace_shadow(None)

    async def reconfigure(self, config: StationConfig, recipe: Recipe) -> None:
        """The camera runs on unless its own settings changed."""
        old, self.recipes.config = self.config, config
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(self.intake, FolderIntake) and recipe.models != self.recipe.models:
                with contextlib.suppress(EdgedError):  # a reload may be what mends a lost folder
                    self.recipes.choice = await stack.enter_async_context(self.intake.changing_over(recipe.name))
            self._use(recipe)
        if not config.same_cameras(old):
            self.status.reset_sources()
            await self.intake.stop(FINISH_S)
            self.intake = self._make_intake()
            await self.intake.start()

    def maintain(self) -> None:
        """A few times a second."""
        self.status.set_drift(self._trends.drift())
        stuck = self._model_problem() or (None if self.is_working else "the station has stopped making progress")
        self.status.update({"model_stuck": stuck, "shadow_down": self._shadow.problem if self._shadow else None})
        self.status.set_shadow(self._shadow.model.identity if self._shadow and self._shadow.model else None)
        if isinstance(self.intake, FolderIntake):
            self.intake.maintain()

    def trigger(self, part_id: str, *, late: float, refusal: Refusal | None = None) -> asyncio.Future[None]:
        accepted: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def on_stored() -> None:
            self._outputs.count(self.name, Event.TRIGGER_ACCEPTED)
            if not accepted.cancelled():
                accepted.set_result(None)

        part = self._coordinator.new_part(part_id)
        fact = Fact(self.name, OPEN_TRIGGER, next(self._trigger_keys))
        part.facts = {fact: None}  # storing the verdict forgets the open trigger
        started = time.monotonic()
        self._services.journal.store({fact: [part_id, time.time()]}, on_stored)
        window = self.config.window_ms / 1000
        requested = self.intake.requested
        if refusal is None and late >= min(window, MAX_LATE_S):
            cause = f"a pause may have held the trigger for {late:.2f} s, and its part may have gone"
            refusal = Refusal(Code.NO_FRAME, f"no frame: {cause}")
        # This part may have come into view when its trigger was sent, so no earlier part's window lasts beyond that.
        self.note_unjudged_part(late)
        if self._coordinator.open(part, started):
            if refusal is None and requested:
                for view in requested.keys() & part.views.keys():
                    problem = self.status.sources.get(view_key(view, "source"))
                    requested[view].request(part, self.config.delay_ms / 1000, window - late, problem)
            else:
                self._coordinator.refuse(part, refusal or Refusal(Code.NO_FRAME, "no frame: the camera is changing"))
        return accepted

    def note_unjudged_part(self, late: float) -> None:
        for requested in self.intake.requested.values():
            requested.interrupt(time.monotonic() - late + self.config.delay_ms / 1000)

    def change_over(self, recipe: str, on_done: Callable[[str | None], None]) -> None:
        def finish(error: str | None) -> None:
            self._outputs.count(self.name, Event.CHANGEOVER_FAILED if error else Event.CHANGEOVER_DONE)
            if error:
                log.error("%s: the changeover failed, and %s keeps running: %s", self.name, self.recipe.name, error)
            on_done(error)

        async def attempt() -> None:
            try:
                await self._change_over(recipe)
            except Exception as error:  # whatever it was, the old model is still running
                finish(str(error) or repr(error))
            else:
                finish(None)

        if len(self._changeovers) > MAX_CHANGEOVERS:
            finish(f"{MAX_CHANGEOVERS} changeovers are already waiting")
        else:
            task = asyncio.create_task(attempt())
            self._changeovers.add(task)
            task.add_done_callback(self._changeovers.discard)

    async def _change_over(self, name: str) -> None:
        if name == UNKNOWN_RECIPE:
            raise BadInput(f"no recipe {name!r}")
        async with self.switching, contextlib.AsyncExitStack() as stack:
            stack.enter_context(self._services.models.keeping_all())
            recipe, choice = await self.recipes.load(self.config, name), Choice(recipe=name)
            if isinstance(self.intake, FolderIntake):
                choice = await stack.enter_async_context(self.intake.changing_over(name))
            await self.recipes.choose(choice)
            self._use(recipe)
        log.info("%s: changed over to %s (%s)", self.name, name, recipe.model.identity)

    def _use(self, recipe: Recipe) -> None:
        self._coordinator.recipe, self._coordinator.deadline = recipe, self.config.deadline_ms / 1000
        self._trends = Trends(self.config, {view: model.manifest for view, model in recipe.models.items()})
        for view in recipe.models.keys() - self._queues.keys():
            self._queues[view] = ModelQueue(view, self._coordinator)
        self._replace_shadow(self.config.shadow_models.get(recipe.name))
        self.status.set_recipe(self.config, recipe)
        unknown = "the last changeover cannot be read: change over to the product that is running"
        self.status.update(self._trends.complaints() | {"recipe_unknown": unknown if recipe.refusal else None})

    def _replace_shadow(self, path: Path | None) -> None:
        if self._shadow:
            self._shadow.stop()
        self._shadow = None
        if path:
            self._shadow = Shadow(partial(self.recipes.load_shadow, path, self.recipe), self._outputs.compare)

    def _model_problem(self) -> str | None:
        return next((model.problem for model in self.recipe.models.values() if model.problem), None)

    def _make_intake(self) -> CameraIntake | FolderIntake:
        if self.config.watches_folder:
            return FolderIntake(self.config, self._queues, self.status, self._services, self.recipes)
        return CameraIntake(self.config, self._queues, self.status, self._services)

    async def _answer_for_last_run(self) -> None:
        unanswered = await self._services.journal.facts(self.name, OPEN_TRIGGER)
        for key, (part_id, at) in sorted(unanswered.items(), key=lambda item: item[1][1]):
            if key.startswith(self._outputs.boot):
                continue
            part = self._coordinator.new_part(part_id)
            part.facts, part.replayed = {Fact(self.name, OPEN_TRIGGER, key): None}, True
            self._coordinator.open(part, time.monotonic() - max(0, time.time() - at))
            self._coordinator.refuse(part, RESTARTED)

    def _on_decided(self, part: Part, finding: Finding) -> None:
        now = time.monotonic()
        verdict = Verdict(
            boot=self._outputs.boot,
            seq=self._outputs.next_seq(self.name),
            line=self._outputs.line,
            station=self.name,
            part_id=part.id,
            finding=finding,
            model=part.recipe.model.identity,
            recipe=part.recipe.name,
            captured_at=time.time() - (now - (part.main.captured or part.started)),
            latency=now - part.started,
            deadline=part.due - part.started,
            replayed=part.replayed,
            frames={view: one.frame for view, one in part.views.items() if one.frame},
            view_models={view: part.recipe.models[view].identity for view in finding.views},
            stages=part.main.stages,
        )
        shadow = self._shadow if part.recipe is self.recipe else None

        def on_told(entry: int) -> None:
            part.told = True
            if shadow and shadow is self._shadow:
                shadow.offer(verdict, entry)

        self._outputs.publish(verdict, part.facts, on_told, due=part.due)
        if part.recipe is self.recipe and not part.replayed:
            self.status.update(self._trends.observe(finding))
