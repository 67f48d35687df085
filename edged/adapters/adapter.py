"""What an adapter is, and what it may use of the line."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Protocol

from edged.config.schema import LineConfig
from edged.metrics import Metrics
from edged.stations.interface import Event, StationControl, StationState
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor
from edged.storage.journal import Journal
from edged.verdict import Comparison, Verdict


class LineAccess(Protocol):
    config: LineConfig
    journal: Journal
    metrics: Metrics

    @property
    def stations(self) -> Mapping[str, StationControl]:
        """During a reload it may lack a station that the new configuration names."""

    def start_task(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Work that goes on until the daemon stops. If it fails, so does the daemon."""

    def is_healthy(self) -> bool: ...

    def summary(self) -> dict[str, object]:
        """Those of all the adapters together."""


class Adapter:
    """Override what is needed. All calls come on the event loop, so none may wait for a disk or a peer."""

    def __init__(self, line: LineAccess) -> None:
        self.line = line

    async def apply(self, config: LineConfig) -> None:
        """Before the start, and at each reload. If this raises, it is called again with the old configuration."""

    async def start(self) -> None:
        """The stations exist, and are about to start."""

    async def stop(self) -> None:
        """The stations have given their last verdicts. It may not have been started."""

    def cursors_for(self, verdict: Verdict) -> list[Cursor]:
        """The journal keeps the verdict for each of these until it is taken, even across a kill."""
        return []

    def on_verdict(self, verdict: Verdict, entry: Entry, cursors: list[Cursor]) -> None:
        """`cursors` are those that `cursors_for` gave."""

    def on_comparison(self, comparison: Comparison) -> None:
        """A shadow has judged or skipped a part, after its verdict."""

    def on_state(self, state: StationState) -> None:
        """A station's first state, and each change."""

    def on_event(self, station: str, event: Event) -> None:
        """Something that is only counted."""

    def on_removed(self, station: str) -> None:
        """A reload has taken the station away."""

    def is_behind(self) -> bool:
        """Parts that can wait should do so. Any thread may ask."""
        return False

    def complaints(self) -> dict[str, str | None]:
        """By the name of a condition that every station then shows."""
        return {}

    def summary(self) -> dict[str, object]:
        """For /healthz and the page. Any thread may ask."""
        return {}
