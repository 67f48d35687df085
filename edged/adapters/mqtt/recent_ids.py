"""The part ids that lately came to one station, to tell a repeated trigger from a new part."""

import time
from collections import OrderedDict

from edged.storage.changes import Fact
from edged.storage.journal import Journal

MAX_REMEMBERED = 100_000
REDELIVERY_S = 30
SEEN = "seen"


class RecentIds:
    def __init__(self, station: str, journal: Journal) -> None:
        self._station, self._journal = station, journal
        self._seen: OrderedDict[str, float] = OrderedDict()

    async def load(self) -> None:
        """The wall clock is all there is across a restart; within a run it is not trusted."""
        stored = await self._journal.facts(self._station, SEEN)
        times = {part_id: time.monotonic() - abs(time.time() - at) for part_id, at in stored.items()}
        self._seen.update(sorted(times.items(), key=lambda item: item[1]))

    def is_repeat(self, part_id: str, window: float, *, redelivered: bool) -> bool:
        """A carrier may bring its id back with another part, so only a broker's redelivery is known for long."""
        window = max(window, REDELIVERY_S) if redelivered else window
        return part_id in self._seen and time.monotonic() - self._seen[part_id] < window

    def add(self, part_id: str, window: float) -> None:
        self._seen[part_id] = time.monotonic()
        self._seen.move_to_end(part_id)
        self._journal.remember({Fact(self._station, SEEN, part_id): time.time()})
        while len(self._seen) > MAX_REMEMBERED or not self.is_repeat(next(iter(self._seen)), window, redelivered=True):
            oldest, _ = self._seen.popitem(last=False)
            self._journal.remember({Fact(self._station, SEEN, oldest): None})
