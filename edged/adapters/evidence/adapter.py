"""Chooses what to keep as evidence, and has it written without getting in the way of inspection.

Every reject gets its record: the journal holds it until then. Only pictures can be dropped, and passes' go first.
"""

import asyncio
import contextlib
import json
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from edged.adapters.adapter import Adapter, LineAccess
from edged.adapters.evidence.queue import EvidenceQueue, Item
from edged.background import BlockingWork
from edged.errors import BadInput
from edged.model.finding import MAIN_VIEW
from edged.parallel import cores
from edged.stations.interface import LOSS_SHOWN_S
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor
from edged.storage.evidence import KeptView
from edged.storage.evidence_writer import EvidenceWriter
from edged.storage.journal import DISK_ERRORS, STALLED_S
from edged.verdict import DISAGREEMENTS, Comparison, Verdict

# Compressing a frame takes ten times as long as writing it. It is left out when models take this share of the cores.
HIGH_LOAD, LOAD_WINDOW_S = 0.25, 0.25
IDLE_S, FINISH_S, DROP_SHOWN_S = 0.5, 8.0, 60.0
log = logging.getLogger(__name__)


class _Load:
    """Whether the models have lately kept the PC busy."""

    def __init__(self) -> None:
        self.is_high = False
        self._since, self._used = time.monotonic(), 0.0

    def add(self, seconds: float) -> None:
        self._used += seconds
        if (window := time.monotonic() - self._since) > LOAD_WINDOW_S:
            self.is_high = self._used > HIGH_LOAD * cores() * window
            self._since, self._used = time.monotonic(), 0


class EvidenceAdapter(Adapter):
    def __init__(self, line: LineAccess) -> None:
        super().__init__(line)
        self._cursor = line.journal.cursor("evidence")
        self._writer, self._disk = EvidenceWriter(line.config.evidence_dir), BlockingWork("evidence")
        self._queue = EvidenceQueue(self._on_pictures_dropped)
        self._more = asyncio.Event()
        self._passes: Counter[str] = Counter()
        self._load = _Load()
        self._problem: str | None = None
        self._troubled_station = ""
        self._writing_since: float | None = None
        self._dropped_at = -math.inf
        self._task: asyncio.Task[None] | None = None
        line.metrics.evidence_bytes.set_function(lambda: self._writer.size)

    async def start(self) -> None:
        self._task = self.line.start_task(self._run())

    async def stop(self) -> None:
        if self._task:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FINISH_S):
                    while self._queue or self._writing_since:
                        await asyncio.sleep(0.005)
                    self._task.cancel()
                    await self._disk.run(self._writer.close)

    def cursors_for(self, verdict: Verdict) -> list[Cursor]:
        return [self._cursor] if self.line.config.evidence.enabled and verdict.finding.verdict != "pass" else []

    def on_verdict(self, verdict: Verdict, entry: Entry, cursors: list[Cursor]) -> None:
        self._load.add(verdict.stages.get("model", 0))
        if cursors or self._is_kept_pass(verdict):
            self._enqueue(Item.of(entry.id, verdict, is_reject=bool(cursors)))

    def on_comparison(self, comparison: Comparison) -> None:
        if comparison.finding and comparison.outcome in DISAGREEMENTS and self.line.config.evidence.enabled:
            shadow = {"model": comparison.model, "outcome": comparison.outcome, **comparison.finding.fields()}
            self._enqueue(replace(Item.of(comparison.entry, comparison.verdict, is_reject=False), shadow=shadow))

    def is_behind(self) -> bool:
        """Only what waiting can reduce counts, or a camera that keeps the queue full would stop a folder for good."""
        stations = self.line.config.stations

        def can_wait(name: str) -> bool:
            return name in stations and (stations[name].watches_folder or not stations[name].is_paced)

        return self._queue.is_behind_for(can_wait)

    def complaints(self) -> dict[str, str | None]:
        now, recovered = time.monotonic(), self._writer.recovered_at
        stalled = self._writing_since is not None and now - self._writing_since > 5 * STALLED_S
        dropping, damaged = now - self._dropped_at < DROP_SHOWN_S, now - recovered < LOSS_SHOWN_S
        return {
            "storage": "cannot write evidence: the disk does not answer" if stalled else self._problem,
            "pictures_dropped": "evidence comes faster than the disk takes it" if dropping else None,
            "records_lost": "the evidence index was damaged, and some records may be gone" if damaged else None,
        }

    def _is_kept_pass(self, verdict: Verdict) -> bool:
        config = self.line.config.evidence
        if verdict.finding.verdict != "pass" or not config.enabled or not config.pass_every:
            return False
        self._passes[verdict.station] += 1
        return (self._passes[verdict.station] - 1) % config.pass_every == 0

    def _enqueue(self, item: Item) -> None:
        if self._queue.add(item):
            self._more.set()
        elif item.is_reject:
            self._cursor.put_back(item.entry)

    def _on_pictures_dropped(self, station: str) -> None:
        self._dropped_at = time.monotonic()
        self.line.metrics.evidence_skipped.labels(station).inc()

    async def _run(self) -> None:
        with self._using_disk(""):  # what was kept can be reviewed even if evidence is now off
            await self._disk.run(self._writer.upgrade)
        while True:
            self._more.clear()
            tidy_at = time.monotonic() + IDLE_S
            while self._queue and time.monotonic() < tidy_at:  # on a busy line the queue may never be empty
                await self._write_next()
            await self._tidy()
            can_write = self._problem is None and self.line.config.evidence.enabled
            if self._cursor.has_backlog and can_write and not self._queue:
                for entry in await self._cursor.backlog():
                    self._enqueue(Item(entry.id, json.loads(entry.payload), is_reject=True))
            if not self._queue:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._more.wait(), IDLE_S)

    async def _write_next(self) -> None:
        item = self._queue.take()
        station, is_recorded = item.station, False
        if item.shadow:
            with self._using_disk(station):
                is_recorded = await self._disk.run(self._writer.add_shadow, item.entry, item.shadow)
        if not is_recorded:
            is_recorded = await self._record(item)
        if item.is_reject and is_recorded:
            self._cursor.take(item.entry)
        elif item.is_reject:
            self._cursor.put_back(item.entry)

    async def _record(self, item: Item) -> bool:
        station = item.station
        is_busy = self._load.is_high or self._queue.is_filling
        files: dict[str, list[Path]] = {}
        if item.frames:
            with self._using_disk(station):
                write = partial(self._writer.write_frames, item.verdict, item.frames, uncompressed=is_busy)
                files = await self._disk.run(write)
        views = {view: KeptView(files.get(view, []), item.maps.get(view)) for view in (MAIN_VIEW, *item.maps)}
        is_recorded = False
        with self._using_disk(station):
            if files or item.is_reject:
                await self._disk.run(self._writer.add, item.entry, item.verdict, views, self.line.config.evidence)
                is_recorded = True
                if item.shadow:
                    await self._disk.run(self._writer.add_shadow, item.entry, item.shadow)
        if item.frames and not (files and is_recorded):
            self.line.metrics.evidence_skipped.labels(station).inc()
        return is_recorded

    async def _tidy(self) -> None:
        """Applies the quota, and finds out whether a disk that refused works again."""
        if not self.line.config.evidence.enabled:
            self._problem = None
            return
        with self._using_disk(self._troubled_station):
            await self._disk.run(self._writer.evict, self.line.config.evidence)
            if self._problem:
                await self._disk.run(self._writer.try_disk, self._troubled_station)
                self._problem = None

    @contextlib.contextmanager
    def _using_disk(self, station: str) -> Iterator[None]:
        self._writing_since = time.monotonic()
        try:
            yield
        except (*DISK_ERRORS, BadInput) as error:
            if self._problem is None:
                log.error("Evidence is not being kept: %s", error)
            self._problem, self._troubled_station = f"cannot write evidence: {error}", station
        finally:
            self._writing_since = None
