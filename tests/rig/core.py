"""The daemon's core with its time and its disk in a test's hands."""

import asyncio
import sqlite3
from collections import Counter, deque
from pathlib import Path
from types import SimpleNamespace

from edged.stations.part import MAIN_VIEW, Recipe
from edged.storage.delivery_note import DeliveryNote
from edged.storage.journal import Journal
from edged.storage.journal_file import JournalFile

MODEL = SimpleNamespace(calibration=SimpleNamespace(threshold=1.0), seconds_a_frame=0)


def recipe(*views):
    return Recipe("default", dict.fromkeys(views or [MAIN_VIEW], MODEL))


class SteppedLoop(asyncio.SelectorEventLoop):
    now = 1000.0

    def time(self):
        return self.now


def run(test):
    with asyncio.Runner(loop_factory=SteppedLoop) as runner:
        return runner.run(test)


async def advance(seconds=0):
    """Every timer on the way fires at its own time."""
    loop = asyncio.get_running_loop()
    end = loop.now + seconds
    while True:
        for _ in range(8):
            await asyncio.sleep(0)
        if loop.now >= end:
            return
        loop.now = max(loop.now, min([end, *(timer.when() for timer in loop._scheduled if not timer.cancelled())]))


class Disk:
    """In place of the journal's thread. It is `well`, `stalled`, `full`, or `dead` once its daemon has been killed."""

    def __init__(self):
        self.state, self._waiting = "well", deque()

    def run(self, function, *arguments):
        self._waiting.append((result := asyncio.get_running_loop().create_future(), function, arguments))
        asyncio.get_running_loop().call_soon(self.set, None)
        return result

    def set(self, state):
        self.state = state or self.state
        while self._waiting and self.state in ("well", "full"):
            result, function, arguments = self._waiting.popleft()
            try:
                if self.state == "full" and function.__name__ == "commit":
                    raise sqlite3.OperationalError("database or disk is full")
                value = function(*arguments)
            except Exception as error:
                result.set_exception(error)
            else:
                result.cancelled() or result.set_result(value)


class Run:
    """One run of a daemon's journal in `folder`, where its delivery note must be too."""

    def __init__(self, folder):
        self.losses, self.dropped, self.disk = [], Counter(), Disk()
        self.file, self._delivery_note = JournalFile(Path(folder) / "outbox.db"), DeliveryNote(Path(folder))
        self.journal = Journal(self.file, self._delivery_note, self.disk, self)
        self.cursor = self.journal.cursor("mqtt")

    async def open(self):
        await self.journal.open()
        return self

    def report(self, what):
        self.losses.append(what)

    def count_dropped(self, limit, count):
        self.dropped[limit] += count

    def add_unsent(self, payload, facts=None):
        content = "t", "cap", "verdict", payload
        self.journal.append(content, [self.cursor], facts or {}, lambda entry: self.cursor.put_back(entry.id))

    async def backlog(self):
        await advance()
        entries = []
        while batch := await self.cursor.backlog():
            entries += batch
        for entry in entries:
            self.cursor.put_back(entry.id)
        return entries

    def kill(self):
        self.disk.state = "dead"
        self.file.close()
        self._delivery_note.close(all_stored=False)
