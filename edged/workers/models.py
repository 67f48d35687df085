"""The models of a line. Stations that load the same one share its workers."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from edged.background import BlockingWork, in_thread
from edged.errors import naming
from edged.memory import release_freed_memory
from edged.pictures.shared import SharedPixels
from edged.workers.messages import ModelOrder
from edged.workers.model import Model
from edged.workers.model_file import read_model_file

# A model that no station runs is kept this long after its last part, for parts that are still on their way to it.
KEEP_S = 3.0


class Models:
    def __init__(self, shared: SharedPixels) -> None:
        self._shared = shared
        self._loaded: dict[tuple[object, ...], Model] = {}
        self._used_at: dict[Model, float] = {}
        self._loading = asyncio.Lock()
        self._keepers = 0
        # Always the same thread, because malloc keeps a heap of freed memory for each.
        self._reader = BlockingWork("models")

    async def load(self, path: Path, *, colour_only: bool, threads: int, is_shadow: bool = False) -> Model:
        """Reads the file again, and starts a worker if no running model is the same. Raises EdgedError."""
        async with self._loading:
            file = await self._reader.run(read_model_file, path)
            order = ModelOrder(len(file.data), colour_only, threads, is_shadow)
            key = file.identity, file.digest, order
            model = self._loaded.get(key) or Model(file, order, self._shared)
            with naming(path), self.keeping_all():
                await model.start()
            self._loaded[key], self._used_at[model] = model, time.monotonic()
            return model

    @contextlib.contextmanager
    def keeping_all(self) -> Iterator[None]:
        """For the time between loading a model and running it, however slow the disk is then."""
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1

    def maintain(self, in_use: Iterable[Model], elapsed: float = 0) -> None:
        """`in_use` names a model once for each station that needs it."""
        stations, now = Counter(in_use), time.monotonic()
        for model in self._loaded.values():
            if stations[model] or not model.is_idle:
                self._used_at[model] = now
            model.serve(stations[model])
            model.watch(elapsed)
        if not self._keepers:
            self._stop_unused(now)

    async def wait_for_workers(self) -> None:
        await asyncio.gather(*(model.wait_for_workers() for model in self._loaded.values()))

    def stop(self) -> None:
        for model in self._loaded.values():
            model.stop()

    def _stop_unused(self, now: float) -> None:
        for key, model in list(self._loaded.items()):
            if now - self._used_at[model] > KEEP_S:
                model.stop()
                del self._loaded[key], self._used_at[model]
                in_thread(release_freed_memory)
