"""What a folder station keeps in the journal about its files."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial

from edged.background import post
from edged.sources.arrival import Arrived
from edged.sources.judged_files import JudgedFiles, Version
from edged.storage.changes import Fact, Facts
from edged.storage.journal import Journal

# The kinds of fact, each by file name. A doubtful file may have had a verdict that the journal lacks.
PICTURES, COMPANIONS, CONTENT, UNPAIRED, DOUBTFUL = "file", "geometry", "content", "unpaired", "doubtful"
EVERY_FILE = ""
MAX_UNPAIRED = 10_000


def doubt_every_file(station: str) -> Facts:
    """To be stored when the journal has lost something. The station then lists the files that this is about."""
    return {Fact(station, DOUBTFUL, EVERY_FILE): True}


class FolderMemory:
    """It is made on the event loop, and then used by the folder's threads."""

    def __init__(self, station: str, journal: Journal) -> None:
        self._station, self._journal, self._loop = station, journal, asyncio.get_running_loop()
        self.pictures, self.companions = (JudgedFiles(partial(self._store, kind)) for kind in (PICTURES, COMPANIONS))
        self.unpaired: OrderedDict[str, object] = OrderedDict()
        """The latest pictures that were judged without their geometry or a view. That may have come since."""
        self._doubtful: set[str] = set()

    async def load(self) -> None:
        contents = await self._journal.facts(self._station, CONTENT)
        for kind, judged in ((PICTURES, self.pictures), (COMPANIONS, self.companions)):
            times = await self._journal.facts(self._station, kind)
            judged.restore((name, Version(changed, contents.get(name))) for name, changed in times.items())
        self.unpaired.update(await self._journal.facts(self._station, UNPAIRED))
        self._doubtful = set(await self._journal.facts(self._station, DOUBTFUL))

    @property
    def doubts_every_file(self) -> bool:
        return EVERY_FILE in self._doubtful

    def doubt_only(self, names: Iterable[str]) -> None:
        before, self._doubtful = self._doubtful, set(names)
        facts: dict[Fact, object] = {}
        for name in self._doubtful - before:
            facts[Fact(self._station, DOUBTFUL, name)] = True
        for name in before - self._doubtful:
            facts[Fact(self._station, DOUBTFUL, name)] = None
        post(self._loop, self._journal.remember, facts)

    def is_doubtful(self, name: str) -> bool:
        return name in self._doubtful

    def facts_of(self, arrived: Arrived) -> Facts:
        """To be stored with its verdict."""
        facts: dict[Fact, object] = {}
        for name, version in arrived.versions.items():
            facts |= self._facts_of_file(PICTURES if name == arrived.name else COMPANIONS, name, version)
        if arrived.lacks_companion:
            self.unpaired[arrived.name] = True
            facts[Fact(self._station, UNPAIRED, arrived.name)] = True
            if len(self.unpaired) > MAX_UNPAIRED:
                oldest, _ = self.unpaired.popitem(last=False)
                facts[Fact(self._station, UNPAIRED, oldest)] = None
        elif self.unpaired.pop(arrived.name, None):
            facts[Fact(self._station, UNPAIRED, arrived.name)] = None
        if arrived.name in self._doubtful:
            self._doubtful.remove(arrived.name)
            facts[Fact(self._station, DOUBTFUL, arrived.name)] = None
        return facts

    def _facts_of_file(self, kind: str, name: str, version: Version | None) -> dict[Fact, object]:
        changed, content = version or (None, None)
        return {Fact(self._station, kind, name): changed, Fact(self._station, CONTENT, name): content}

    def _store(self, kind: str, name: str, version: Version | None) -> None:
        post(self._loop, self._journal.remember, self._facts_of_file(kind, name, version))
