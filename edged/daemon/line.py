"""A running line: its journal, adapters and stations, and how a new configuration is applied to them."""

import asyncio
import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Coroutine
from functools import partial

from edged.adapters.table import ADAPTERS
from edged.background import BlockingWork
from edged.config.schema import LineConfig
from edged.daemon.delivery import Delivery
from edged.errors import BadInput, naming
from edged.metrics import Metrics
from edged.pictures.shared import SharedPixels
from edged.stations.camera_intake import CameraIntake
from edged.stations.folder_memory import doubt_every_file
from edged.stations.interface import LINE_CONDITIONS, LOSS_SHOWN_S
from edged.stations.part import Recipe
from edged.stations.recipes import Recipes
from edged.stations.services import Services
from edged.stations.station import Station
from edged.storage.chosen_recipes import require_listed
from edged.storage.delivery_note import DeliveryNote
from edged.storage.journal import Journal
from edged.storage.journal_file import JournalFile
from edged.workers.models import Models

# How long applying a configuration waits to learn whether its cameras are there. It goes on without them.
FIRST_TRY_S = 3.0
SYNC_EVERY_S, STORE_EVERY_S, THIN_OUT_EVERY_S = 1.0, 0.25, 3600
log = logging.getLogger(__name__)

Loaded = dict[str, tuple[Recipes, Recipe]]
"""For each station: its recipes, and the one that is to run."""


class Line:
    """It is the adapters' `LineAccess`, and hears of the journal's `Losses`."""

    def __init__(self, config: LineConfig, delivery_note: DeliveryNote) -> None:
        self.config, self.metrics = config, Metrics()
        self.stations: dict[str, Station] = {}
        self._file = JournalFile(config.outbox_file)
        self.journal = Journal(self._file, delivery_note, BlockingWork("journal"), self)
        self._adapters = [adapter(self) for adapter in ADAPTERS]
        self._delivery = Delivery(config.line, self.journal, self._adapters)
        shared, pictures = SharedPixels(), (config.evidence_dir, config.reviewed_dir)
        self._services = Services(
            self._delivery, self.journal, Models(shared), shared, BlockingWork("recipes"), config.state_dir, pictures
        )
        self._loss, self._loss_at = "", -math.inf
        self._tasks: list[asyncio.Task[None]] = []
        self._journal_is_open = False

    async def start(self) -> None:
        await self.journal.open()
        self._journal_is_open = True
        self.start_task(self._maintain_journal())
        self.start_task(self._sync_journal())
        self.start_task(self._thin_out_totals())
        with self._services.models.keeping_all():
            loaded = await self._load(self.config)
            await self._configure_adapters(self.config)
            await self._switch(self.config, loaded, starting=True)
        await self._require_possible_cameras()

    async def reload(self, config: LineConfig) -> None:
        """Raises, with the line as it was, if `config` cannot be applied."""
        if config.state_dir != self.config.state_dir:
            raise BadInput("state_dir: a change takes a restart")
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self._services.models.keeping_all())
            for station in self.stations.values():
                await stack.enter_async_context(station.switching)
            old, running = self.config, {name: (one.recipes, one.recipe) for name, one in self.stations.items()}
            stack.callback(self._tell_of_removed, {*old.stations, *config.stations})
            # What can be known to fail comes first, while no station has changed.
            loaded = await self._load(config)
            await self._configure_adapters(config)
            try:
                await self._switch(config, loaded)
                await self._require_possible_cameras()
            except Exception:
                await self._configure_adapters(old)
                await self._switch(old, running)
                raise

    async def stop(self) -> None:
        await asyncio.gather(*(station.stop() for station in self.stations.values()))
        self._services.models.stop()
        await self.journal.all_told()
        await asyncio.gather(*(adapter.stop() for adapter in self._adapters))
        for task in self._tasks:
            task.cancel()
        if self._journal_is_open:
            await self.journal.close()

    def maintain(self, elapsed: float) -> None:
        """A few times a second."""
        for task in self._tasks:
            if task.done() and not task.cancelled():
                task.result()  # a failure ends the daemon, which is better than going on without it
        self._services.models.maintain(
            (model for one in self.stations.values() for model in one.models_in_use), elapsed
        )
        self._services.shared.give_back()
        complaints = self._complaints()
        for station in self.stations.values():
            station.maintain()
            station.status.update(complaints)

    def start_task(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.append(task)
        return task

    def is_healthy(self) -> bool:
        return all(station.is_working for station in self.stations.values())

    def summary(self) -> dict[str, object]:
        return {key: value for adapter in self._adapters for key, value in adapter.summary().items()}

    def report(self, what: str) -> None:
        log.error("Records were lost: %s", what)
        self._loss, self._loss_at = what, time.monotonic()
        for name, station in self.config.stations.items():
            if station.watches_folder:
                self.journal.remember(doubt_every_file(name))

    def count_dropped(self, limit: str, count: int) -> None:
        self.metrics.outbox_dropped.labels(limit).inc(count)

    def _complaints(self) -> dict[str, str | None]:
        recent_loss = self._loss if time.monotonic() - self._loss_at < LOSS_SHOWN_S else None
        own = {"storage": self.journal.problem, "records_lost": recent_loss}
        texts = defaultdict(list)
        for complaints in (own, *(adapter.complaints() for adapter in self._adapters)):
            for name, text in complaints.items():
                if text:
                    texts[name].append(text)
        return {name: "; ".join(texts[name]) or None for name in LINE_CONDITIONS}

    async def _load(self, config: LineConfig) -> Loaded:
        loaded = {}
        for name, settings in config.stations.items():
            with naming(f"stations.{name}"):
                running = self.stations.get(name)
                recipes = running.recipes if running else await Recipes.read(config, name, self._services)
                require_listed(settings, recipes.choice)
                loaded[name] = recipes, await recipes.load(settings, recipes.choice.recipe)
        return loaded

    async def _configure_adapters(self, config: LineConfig) -> None:
        for count, adapter in enumerate(self._adapters, 1):
            try:
                await adapter.apply(config)
            except Exception:
                is_reload = config is not self.config
                if is_reload:
                    for changed in self._adapters[:count]:
                        await changed.apply(self.config)
                raise

    async def _switch(self, config: LineConfig, loaded: Loaded, *, starting: bool = False) -> None:
        self.config, self._delivery.line = config, config.line
        before = self.stations
        await asyncio.gather(*(station.stop() for name, station in before.items() if name not in loaded))
        await self.journal.all_told()
        self.stations = {name: before.get(name) or Station(name, *loaded[name], self._services) for name in loaded}
        self.maintain(0)
        if starting:
            await self._services.models.wait_for_workers()
            await asyncio.gather(*(adapter.start() for adapter in self._adapters))
        for name, station in self.stations.items():
            if name in before:
                await station.reconfigure(config.stations[name], loaded[name][1])
            else:
                await station.start()

    def _tell_of_removed(self, names: set[str]) -> None:
        for name in names - self.stations.keys():
            for adapter in self._adapters:
                adapter.on_removed(name)

    async def _require_possible_cameras(self) -> None:
        give_up = time.monotonic() + FIRST_TRY_S
        for name, station in self.stations.items():
            if isinstance(station.intake, CameraIntake):
                try:
                    await station.intake.require_possible(give_up - time.monotonic())
                except BadInput as error:
                    raise BadInput(f"stations.{name}.{error}") from None

    async def _maintain_journal(self) -> None:
        while True:
            await asyncio.sleep(STORE_EVERY_S)
            await self.journal.maintain(self.config.outbox)

    async def _thin_out_totals(self) -> None:
        while True:
            await self.journal.thin_out_totals(self.config.totals)
            await asyncio.sleep(THIN_OUT_EVERY_S)

    async def _sync_journal(self) -> None:
        """On a thread of its own, since a sync may take a hundred times as long as a commit."""
        disk = BlockingWork("sync")
        while True:
            await asyncio.sleep(SYNC_EVERY_S)
            await disk.run(partial(self._file.sync, make_room=self.journal.problem is not None))
