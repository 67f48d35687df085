"""Hands parts that can wait from the thread that reads them to the model's queue, a few ahead of the model."""

import asyncio
import threading
from collections import deque
from collections.abc import Mapping

from edged.background import post
from edged.stations.interface import Outputs
from edged.stations.model_queue import ModelQueue
from edged.stations.part import Part
from edged.workers.model import MAX_JOBS

# Waking a thread costs more than reading a small picture, so it reads several at a time.
MAX_PARTS, MAX_BYTES = 16, 12_000_000
HELD_POLL_S = 0.01


class ReadAhead:
    def __init__(self, queues: Mapping[str, ModelQueue], outputs: Outputs) -> None:
        """While the `outputs` are behind, nothing more is read."""
        self._queues, self._outputs = queues, outputs
        self._loop = asyncio.get_running_loop()
        self._read: deque[Part] = deque()
        self._limit = MAX_JOBS
        self._running_low = threading.Event()
        self._closed = False
        for queue in queues.values():
            queue.on_progress = self._on_progress

    def __len__(self) -> int:
        return self._count_queued() + len(self._read)

    def wait_for_room(self, stop: threading.Event) -> bool:
        """On the reading thread. False once it should stop."""
        while len(self) >= self._limit and not stop.is_set():
            self._running_low.wait(0.1)
            self._running_low.clear()
        while self._outputs.is_behind and not stop.wait(HELD_POLL_S):
            pass
        return not stop.is_set()

    def add(self, part: Part) -> None:
        """On the reading thread. While the model is busy, the loop finds the part without being woken."""
        part.can_wait = True
        if frame := part.main.frame:
            # A worker that stations share is kept busy by the others.
            useful = MAX_JOBS if part.recipe.model.is_shared else MAX_PARTS
            self._limit = max(MAX_JOBS, min(useful, MAX_BYTES // frame.nbytes))
        self._read.append(part)
        if self._count_queued() < MAX_JOBS:
            post(self._loop, self._on_progress)

    async def finish(self, seconds: float) -> None:
        """Once the reading has stopped. What the model has not judged by then is withdrawn."""
        give_up = self._loop.time() + seconds
        while len(self) and self._loop.time() < give_up:
            await asyncio.sleep(0.005)
        self._closed = True
        for queue in self._queues.values():
            queue.withdraw_waiting()

    def _count_queued(self) -> int:
        return max(map(len, list(self._queues.values())))

    def _on_progress(self) -> None:
        while self._read and not self._closed:
            # A part's deadline begins with its first view, so a quick view must not run ahead of a slow one.
            if len(self._read[0].views) > 1 and self._count_queued():
                break
            part = self._read.popleft()
            for view in part.views:
                self._queues[view].add(part)
        if self._count_queued() <= self._limit // 2:
            self._running_low.set()
