"""Takes the stations' verdicts to the journal, and from there to every adapter."""

import json
import logging
import uuid
from collections import Counter
from collections.abc import Callable, Sequence

from edged.adapters.adapter import Adapter
from edged.stations.interface import Event, StationState
from edged.storage.changes import Entry, Facts
from edged.storage.journal import Journal
from edged.storage.totals import counted_as
from edged.verdict import Comparison, Verdict

log = logging.getLogger(__name__)


class Delivery:
    """The stations' `Outputs`."""

    def __init__(self, line: str, journal: Journal, adapters: Sequence[Adapter]) -> None:
        self.boot, self.line = uuid.uuid4().hex, line
        self._journal, self._adapters = journal, adapters
        self._last_seq: Counter[str] = Counter()
        """Kept here, so that no reload resets it."""

    @property
    def is_behind(self) -> bool:
        return any(adapter.is_behind() for adapter in self._adapters)

    def next_seq(self, station: str) -> int:
        self._last_seq[station] += 1
        return self._last_seq[station]

    def publish(self, verdict: Verdict, facts: Facts, on_told: Callable[[int], None], *, due: float) -> None:
        cursors = [adapter.cursors_for(verdict) for adapter in self._adapters]

        def tell(entry: Entry) -> None:
            for adapter, own in zip(self._adapters, cursors, strict=True):
                try:
                    adapter.on_verdict(verdict, entry, own)
                except Exception:  # the others must still hear of it
                    log.exception("%s failed", type(adapter).__name__)
            on_told(entry.id)

        content = verdict.line, verdict.station, "verdict", json.dumps(verdict.fields())
        every_cursor = [cursor for own in cursors for cursor in own]
        part = counted_as(verdict), verdict.captured_at
        self._journal.append(content, every_cursor, facts, tell, by=due, part=part)

    def compare(self, comparison: Comparison) -> None:
        for adapter in self._adapters:
            adapter.on_comparison(comparison)

    def show(self, state: StationState) -> None:
        for adapter in self._adapters:
            adapter.on_state(state)

    def count(self, station: str, event: Event) -> None:
        for adapter in self._adapters:
            adapter.on_event(station, event)
