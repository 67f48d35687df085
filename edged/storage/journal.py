"""The journal: every verdict in order, with a cursor for each consumer, and the facts that must outlive a kill.

An entry and its facts (which file it was of, which trigger it answers) are one transaction, and are normally
stored before anyone hears of them. But nothing waits for a disk that is slow or refuses: changes then stay in
memory until it works again, and the delivery note tells the next run if a kill came first.

It belongs to the event loop. Only its file is used on another thread.
"""

import asyncio
import contextlib
import logging
import math
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

from edged.background import BlockingWork
from edged.config.schema import OutboxConfig, TotalsConfig
from edged.storage.changes import Changes, Entry, Fact, Facts
from edged.storage.cursor import Cursor
from edged.storage.delivery_note import DeliveryNote
from edged.storage.journal_file import JournalFile
from edged.storage.totals import Counted, Total

# A commit that takes longer is not waited for, and neither is any other until the disk is quick again.
MAX_WAIT_S = 0.04
# With less time left than this, an entry is late whatever happens, and it is better that it be stored first.
MIN_WAIT_S = 0.002
STALLED_S = 3.0
MAX_UNSAVED, FACTS_AN_ENTRY = 20_000, 4
LAST_NUMBER, RUNNING = Fact("", "journal", "last number"), Fact("", "journal", "running")
DISK_ERRORS = (sqlite3.Error, OSError)
log = logging.getLogger(__name__)


class _Waiter(NamedTuple):
    number: int
    tell: Callable[[], None]
    until: float


class Losses(Protocol):
    def report(self, what: str) -> None:
        """Something that was told, or stored, is not in the journal."""

    def count_dropped(self, limit: str, count: int) -> None:
        """Consumers will never get this many entries, because of `size`, `age` or `disk`."""


class Journal:
    def __init__(self, file: JournalFile, delivery_note: DeliveryNote, disk: BlockingWork, losses: Losses) -> None:
        self._file, self._delivery_note, self._disk, self._losses = file, delivery_note, disk, losses
        self._loop = asyncio.get_running_loop()
        self._unsaved, self._committing = Changes(), Changes()
        self._commit_began: float | None = None
        self._stored_counts: Counter[str] = Counter()
        # Numbers go on from the clock, in case the file cannot be read.
        self._number = self._first_number = time.time_ns() // 1000
        self._waiters: deque[_Waiter] = deque()
        self._wait_timer: asyncio.TimerHandle | None = None
        self._write_error: str | None = None
        self._slow = False

    @property
    def problem(self) -> str | None:
        """Why nothing is reaching the disk, while that lasts."""
        stalled = self._commit_began is not None and self._loop.time() - self._commit_began > STALLED_S
        return self._write_error or ("the disk does not answer" if stalled else None)

    def now(self) -> float:
        """On the clock of `Entry.created`."""
        return self._file.clock.now()

    def cursor(self, consumer: str) -> Cursor:
        """The name is stored, so it never changes."""
        return Cursor(consumer, self)

    async def open(self) -> None:
        """Raises BadInput for a file from a later edged. A disk that refuses stops nothing."""
        try:
            await self._disk.run(self._file.open)
        except DISK_ERRORS as error:
            self._note_write_error(error)
        self._stored_counts = self._file.waiting
        own = await self.facts(*LAST_NUMBER[:2])
        stored, told = own.get(LAST_NUMBER.key, 0), self._delivery_note.earlier
        self._number = max(self._number, stored, told.last if told else 0)
        self._first_number = self._number + 1
        if self._file.damages:
            self._tell_of_damage()
        elif told and told.last > stored:
            missing = told.last - max(stored, told.first - 1)
            self._losses.report(f"the last run ended with {missing} verdicts, replies or triggers not stored")
        elif told is None and own.get(RUNNING.key):
            self._losses.report("the PC went down during the last run, whose last second may not have been stored")
        self.remember({RUNNING: True})
        await self._flush()

    async def close(self) -> None:
        self.remember({RUNNING: None})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STALLED_S):
                await self._flush()
                await self._disk.run(self._file.close)
        if unsaved := len(self._unsaved.entries) + len(self._committing.entries):
            log.error("%d verdicts or replies could not be stored", unsaved)
        self._delivery_note.close(all_stored=not self._unsaved and not self._committing)

    def append(
        self,
        content: tuple[str, str, str, str],
        cursors: Iterable[Cursor],
        facts: Facts,
        tell: Callable[[Entry], None],
        *,
        by: float = math.inf,
        part: tuple[Counted, float] | None = None,
    ) -> None:
        """`content` is an entry's line, station, kind and payload. `tell` is called once it is stored, or `by` then.

        For a verdict, `part` is what it counts as in the totals, and when it was captured.
        """
        entry, consumers = Entry(self._number + 1, self.now(), *content), set()
        for cursor in cursors:
            cursor.hand_over(entry.id)
            consumers.add(cursor.name)
        self._unsaved.add(entry, consumers)
        if part:
            counted, captured_at = part
            self.count(counted, Total(1, captured_at, captured_at, entry.id, entry.id))
        self.store(facts, lambda: tell(entry), by=by)

    def count(self, counted: Counted, total: Total) -> None:
        """It goes with the next commit."""
        self._unsaved.count(counted, total)

    def store(self, facts: Facts, tell: Callable[[], None], *, by: float = math.inf) -> None:
        """Facts that somebody will be told of, as in `append`. All are told in the order of these calls."""
        self._number += 1
        self.remember(facts)
        now = self._loop.time()
        by = by if by > now + MIN_WAIT_S else math.inf
        self._waiters.append(_Waiter(self._number, tell, min(by, now + MAX_WAIT_S)))
        if self._write_error or self._slow:
            self._tell_up_to(self._number)
        elif self._wait_timer is None or self._waiters[-1].until < self._wait_timer.when():
            self._set_wait_timer()
        if self._write_error is None:
            self._loop.call_soon(self._commit)  # so that results which came together share a commit

    async def all_told(self) -> None:
        """Returns once all that has been appended so far has been told."""
        last = self._number
        while self._waiters and self._waiters[0].number <= last:
            await asyncio.sleep(0.002)

    def remember(self, facts: Facts) -> None:
        """They go with the next commit."""
        self._unsaved.facts.update(facts)
        if self._write_error or self._slow:
            self._keep_within_memory()

    async def facts(self, station: str, kind: str) -> dict[str, Any]:
        try:
            found = await self._disk.run(self._file.facts, station, kind)
        except DISK_ERRORS as error:
            self._losses.report(f"{self._file.path.name} cannot be read: {error}")
            found = {}
        for changes in (self._committing, self._unsaved):
            found |= {fact.key: value for fact, value in changes.facts.items() if fact[:2] == (station, kind)}
        return {key: value for key, value in found.items() if value is not None}

    def count_for(self, consumer: str) -> int:
        unsaved = self._committing.more_waiting[consumer] + self._unsaved.more_waiting[consumer]
        return max(0, self._stored_counts[consumer] + unsaved)

    def mark_taken(self, entry: int, consumer: str) -> None:
        self._unsaved.take(entry, consumer)

    async def entries_for(self, consumer: str, after: int, limit: int) -> list[Entry]:
        """The oldest that the consumer has not taken."""
        stored: list[Entry] = []
        if self._stored_counts[consumer]:
            with contextlib.suppress(*DISK_ERRORS):
                enough = limit + len(self._unsaved.taken) + len(self._committing.taken)
                stored = await self._disk.run(self._file.entries_for, consumer, after, enough)
                if len(stored) == enough:
                    return self._not_taken(stored, consumer)
        in_memory = [
            entry
            for changes in (self._committing, self._unsaved)
            for entry in changes.entries.values()
            if entry.id > after and consumer in changes.consumers[entry.id]
        ]
        return self._not_taken(sorted({*stored, *in_memory}), consumer)[:limit]

    async def maintain(self, limits: OutboxConfig) -> None:
        """A few times a second: stores what was in no hurry, tries a refusing disk again, and applies the limits."""
        await self._flush()
        with contextlib.suppress(*DISK_ERRORS):
            if self._write_error is None:
                dropped = await self._disk.run(self._file.trim, limits.max_mb * 1e6, limits.max_age_days * 86_400)
                for (consumer, limit), count in dropped.items():
                    self._stored_counts = self._stored_counts - Counter({consumer: count})
                    self._dropped(consumer, limit, count)

    async def thin_out_totals(self, limits: TotalsConfig) -> None:
        with contextlib.suppress(*DISK_ERRORS):
            has_more = True
            while has_more and self._write_error is None:
                has_more = await self._disk.run(self._file.thin_out_totals, limits.max_age_days * 86_400)

    def _not_taken(self, entries: list[Entry], consumer: str) -> list[Entry]:
        taken = self._committing.taken | self._unsaved.taken
        return [entry for entry in entries if (entry.id, consumer) not in taken]

    async def _flush(self) -> None:
        """One try at storing all there is. The disk's thread works in order, so an empty call marks its end."""
        if self._commit_began is not None:
            await self._disk.run(_nothing)
        self._commit()
        if self._commit_began is not None:
            await self._disk.run(_nothing)

    def _commit(self) -> None:
        if self._commit_began is None and (self._unsaved or self._waiters):
            self._committing, self._unsaved = self._unsaved, Changes()
            self._committing.facts[LAST_NUMBER] = number = self._number
            self._commit_began = self._loop.time()
            self._disk.run(self._file.commit, self._committing).add_done_callback(
                lambda outcome: self._on_committed(outcome, number)
            )

    def _on_committed(self, outcome: asyncio.Future[Counter[str]], number: int) -> None:
        assert self._commit_began is not None
        self._slow = self._loop.time() - self._commit_began > MAX_WAIT_S
        changes, self._committing, self._commit_began = self._committing, Changes(), None
        if error := outcome.exception():
            changes.extend(self._unsaved)
            self._unsaved = changes
            self._note_write_error(error)
            self._tell_up_to(self._number)
            return
        if self._write_error:
            log.warning("The journal is being stored again")
        self._stored_counts = outcome.result()
        self._write_error = None
        self._tell_of_damage()
        self._tell_up_to(number)
        if self._number > number:
            self._commit()

    def _tell_up_to(self, number: int) -> None:
        if self._waiters and self._waiters[0].number <= number:
            self._delivery_note.note(self._first_number, number)
        while self._waiters and self._waiters[0].number <= number:
            try:
                self._waiters.popleft().tell()
            except Exception:
                log.exception("A verdict could not be passed on")
        self._set_wait_timer()

    def _set_wait_timer(self) -> None:
        if self._wait_timer:
            self._wait_timer.cancel()
        first = min(self._waiters, key=lambda waiter: waiter.until, default=None)
        self._wait_timer = self._loop.call_at(first.until, self._stop_waiting, first.number) if first else None

    def _stop_waiting(self, number: int) -> None:
        self._slow = self._commit_began is not None and self._loop.time() - self._commit_began >= MAX_WAIT_S / 2
        self._tell_up_to(self._number if self._slow else number)

    def _note_write_error(self, error: BaseException) -> None:
        if self._write_error is None:
            log.error("Cannot write %s (%s). Inspection goes on, from memory", self._file.path, error)
        self._write_error = f"cannot write the outbox: {error}"

    def _tell_of_damage(self) -> None:
        while self._file.damages:
            lost = self._file.damages.pop().lost
            count = "an unknown number of" if lost is None else lost
            self._losses.report(
                f"{self._file.path.name} was damaged, and {count} undelivered messages could not be read"
            )
            self._losses.count_dropped("disk", lost or 0)

    def _keep_within_memory(self) -> None:
        unsaved = self._unsaved
        if len(unsaved.entries) <= MAX_UNSAVED and len(unsaved.facts) <= FACTS_AN_ENTRY * MAX_UNSAVED:
            return
        # A hundredth at a time, since finding the oldest gets slow after many deletions.
        while len(unsaved.entries) > MAX_UNSAVED * 0.99:
            for consumer in unsaved.drop_oldest():
                self._dropped(consumer, "disk", 1)
        for fact in list(unsaved.facts)[: -int(FACTS_AN_ENTRY * MAX_UNSAVED * 0.99)]:
            del unsaved.facts[fact]
        self._losses.report("the disk has refused for so long that the oldest verdicts were dropped from memory")

    def _dropped(self, consumer: str, limit: str, count: int) -> None:
        log.error("The journal is dropping entries that %s has not taken (limit: %s)", consumer, limit)
        self._losses.count_dropped(limit, count)


def _nothing() -> None:
    pass
