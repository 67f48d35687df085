"""Adds the time under each condition, and what a shadow made of parts, to the journal's totals."""

import asyncio
import time

from edged.adapters.adapter import Adapter, LineAccess
from edged.stations.interface import StationState
from edged.storage.totals import CONDITION, SHADOW, Counted, Total
from edged.verdict import Comparison

# A kill loses the time under a condition since it was last counted.
COUNT_EVERY_S = 1.0


class TotalsAdapter(Adapter):
    """Verdicts are not counted here, but in the transaction that stores them."""

    def __init__(self, line: LineAccess) -> None:
        super().__init__(line)
        self._states: dict[str, StationState] = {}
        self._counted_until: dict[str, float] = {}

    async def start(self) -> None:
        self.line.start_task(self._count_regularly())

    async def stop(self) -> None:
        for station in list(self._states):
            self.on_removed(station)

    def on_state(self, state: StationState) -> None:
        self._count_conditions(state.name)
        self._states[state.name] = state

    def on_removed(self, station: str) -> None:
        self._count_conditions(station)
        self._states.pop(station, None)

    def on_comparison(self, comparison: Comparison) -> None:
        verdict = comparison.verdict
        counted = Counted(verdict.station, verdict.recipe, verdict.model, SHADOW, comparison.outcome)
        self.line.journal.count(counted, Total(1, verdict.captured_at, verdict.captured_at))

    async def _count_regularly(self) -> None:
        while True:
            await asyncio.sleep(COUNT_EVERY_S)
            for station in self._states:
                self._count_conditions(station)

    def _count_conditions(self, station: str) -> None:
        now, wall = time.monotonic(), time.time()
        seconds = now - self._counted_until.get(station, now)
        self._counted_until[station] = now
        if state := self._states.get(station):
            for name in state.conditions:
                counted = Counted(station, state.recipe, state.model, CONDITION, name)
                self.line.journal.count(counted, Total(seconds, wall - min(seconds, COUNT_EVERY_S), wall))
