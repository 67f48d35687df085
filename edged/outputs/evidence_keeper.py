"""Chooses what to keep as evidence, and writes it without getting in the way of inspection."""

import logging
import os
import shutil
import sqlite3
import threading
import time
from collections import Counter, deque

from edged.config.schema import EvidenceConfig
from edged.errors import BadInput
from edged.files import replacing
from edged.outputs.evidence import EvidenceStore
from edged.outputs.metrics import Metrics
from edged.parallel import cores
from edged.pictures.frame import Frame
from edged.verdict import Verdict

MAX_QUEUED_BYTES = 32_000_000
MAX_QUEUED = 1000
# Evidence stops this far short of a full disk, to leave the outbox room.
RESERVED_BYTES = 100_000_000
# A write that took this many times its own processor time had to share a core, so the next one waits.
CONTENDED, CONTENDED_SHARE, MAX_PAUSE_S = 1.6, 0.02, 2.0
# Compressing a frame takes ten times as long as writing it, and shows in the verdicts' latency on a busy PC.
HIGH_LOAD, LOAD_WINDOW_S = 0.25, 0.25
log = logging.getLogger(__name__)


class _Load:
    """The share of the cores that the daemon's other threads have lately taken. For one thread's use."""

    def __init__(self) -> None:
        self._since, self._used, self._high = time.monotonic(), time.process_time(), False

    def is_high(self) -> bool:
        if (now := time.monotonic()) - self._since > LOAD_WINDOW_S:
            used = time.process_time() - time.thread_time()
            self._high = used - self._used > HIGH_LOAD * cores() * (now - self._since)
            self._since, self._used = now, used
        return self._high


class EvidenceKeeper:
    def __init__(self, store: EvidenceStore, config: EvidenceConfig, metrics: Metrics) -> None:
        self.store, self.config, self._metrics = store, config, metrics
        self.problem: str | None = None
        self._passes: Counter[str] = Counter()
        self._queue: deque[tuple[Verdict, Frame | None]] = deque()
        # Two totals, each with one writer, so that a station never waits for the writer.
        self._offered_bytes = self._written_bytes = 0
        self._offering = threading.Lock()
        self._wake = os.eventfd(0, os.EFD_CLOEXEC)
        self._stopping = threading.Event()
        self._troubled = ""
        self._load = _Load()
        self._thread = threading.Thread(target=self._run, name="evidence", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self.maintain()
        if self._thread.is_alive():
            self._thread.join(2)

    def maintain(self) -> None:
        """Lets the age limit apply while nothing is being written."""
        os.eventfd_write(self._wake, 1)

    def offer(self, verdict: Verdict, frame: Frame | None) -> None:
        if not self.config.enabled:
            return
        with self._offering:
            if verdict.finding.verdict == "pass":
                self._passes[verdict.station] += 1
                if not self.config.pass_every or (self._passes[verdict.station] - 1) % self.config.pass_every:
                    return
            if len(self._queue) >= MAX_QUEUED or self._offered_bytes - self._written_bytes > MAX_QUEUED_BYTES:
                self._metrics.evidence_skipped.labels(verdict.station).inc()
                return
            self._offered_bytes += frame.nbytes if frame else 0
            self._queue.append((verdict, frame))
        os.eventfd_write(self._wake, 1)

    def _run(self) -> None:
        while not self._stopping.is_set() or self._queue:
            if not self._queue:
                os.eventfd_read(self._wake)
            began, used = time.monotonic(), time.thread_time()
            if self.config.enabled or self._queue:
                self._write(*self._queue.popleft() if self._queue else (None, None))
            # Not a low priority: a starved thread that holds the GIL would stop the stations too.
            used = time.thread_time() - used
            if time.monotonic() - began > CONTENDED * used:
                self._stopping.wait(min(used / CONTENDED_SHARE, MAX_PAUSE_S))
        self.store.close()

    def _write(self, verdict: Verdict | None, frame: Frame | None) -> None:
        hurry = self._load.is_high()
        try:
            self._metrics.evidence_bytes.set(self.store.evict(self.config))
            if shutil.disk_usage(self.store.folder).free < RESERVED_BYTES:
                raise OSError("the disk is nearly full")
            if verdict:
                self.store.add(verdict, frame, hurry=hurry)
                self._metrics.evidence_bytes.set(self.store.evict(self.config))
            elif self.problem:  # only a real write shows that the trouble is over
                with replacing(self.store.folder / self._troubled / "probe") as partial:
                    partial.write_bytes(bytes(4096))
                (self.store.folder / self._troubled / "probe").unlink()
            self.problem = None
        except (OSError, sqlite3.Error, BadInput) as error:
            if self.problem is None:
                log.error("Evidence is not being kept: %s", error)
            self.problem = f"cannot write evidence: {error}"
            if verdict:
                self._troubled = verdict.station
                self._metrics.evidence_skipped.labels(verdict.station).inc()
        self._written_bytes += frame.nbytes if frame else 0
