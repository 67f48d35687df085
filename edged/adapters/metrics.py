"""Keeps the stations' Prometheus metrics up to date."""

from typing import get_args

from edged.adapters.adapter import Adapter, LineAccess
from edged.codes import Code
from edged.metrics import Metrics
from edged.model.finding import Outcome
from edged.model.kinds import MISSING, UNKNOWN_KIND
from edged.stations.interface import CONDITIONS, Event, StationState
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor
from edged.verdict import DISAGREEMENTS, Comparison, Verdict

NEAR_DEADLINE = 0.8
STAGES = ("wait", "model", "commit")


class _StationMetrics:
    """Looked up once, since finding a metric by its labels takes longer than counting."""

    def __init__(self, metrics: Metrics, station: str) -> None:
        metrics.add_station(station)
        self.verdicts = {verdict: metrics.verdicts.labels(station, verdict) for verdict in get_args(Outcome)}
        self.latency = metrics.latency.labels(station)
        self.stages = {stage: metrics.stages.labels(station, stage) for stage in STAGES}
        self.conditions = {name: metrics.condition.labels(station, name) for name in CONDITIONS}
        self.events = {
            Event.FRAME_DROPPED: metrics.frames_dropped.labels(station),
            Event.CAMERA_FAILED: metrics.camera_failures.labels(station),
            Event.TRIGGER_ACCEPTED: metrics.triggers.labels(station, "accepted"),
            Event.CHANGEOVER_DONE: metrics.changeovers.labels(station, "ok"),
            Event.CHANGEOVER_FAILED: metrics.changeovers.labels(station, "failed"),
        }


class MetricsAdapter(Adapter):
    def __init__(self, line: LineAccess) -> None:
        super().__init__(line)
        self._metrics = line.metrics
        self._stations: dict[str, _StationMetrics] = {}

    def on_state(self, state: StationState) -> None:
        if state.name not in self._stations:
            self._stations[state.name] = _StationMetrics(self._metrics, state.name)
        for name, gauge in self._stations[state.name].conditions.items():
            gauge.set(name in state.conditions)
        for kind in (UNKNOWN_KIND, MISSING, *state.kinds):
            self._metrics.defects.labels(state.name, kind)  # at 0, so that Prometheus sees its first step
        if state.shadow:
            for direction in DISAGREEMENTS:
                self._metrics.shadow_disagreements.labels(state.name, direction)
            for outcome in ("judged", "skipped"):
                self._metrics.shadow_parts.labels(state.name, outcome)
        self._metrics.camera_up.labels(state.name).set(state.camera_up)
        self._metrics.deadline.labels(state.name).set(state.deadline)
        self._metrics.drift.labels(state.name).set(state.drift)

    def on_verdict(self, verdict: Verdict, entry: Entry, cursors: list[Cursor]) -> None:
        if (own := self._stations.get(verdict.station)) is None:
            return
        own.verdicts[verdict.finding.verdict].inc()
        if verdict.finding.verdict == "fail":
            self._metrics.defects.labels(verdict.station, verdict.finding.kind or UNKNOWN_KIND).inc()
        if verdict.replayed:
            return
        own.latency.observe(verdict.latency)
        own.stages["commit"].observe(self.line.journal.now() - entry.created)
        for stage, seconds in verdict.stages.items():
            own.stages[stage].observe(seconds)
        if verdict.latency > NEAR_DEADLINE * verdict.deadline:
            self._metrics.near_deadline.labels(verdict.station).inc()
        if verdict.finding.code is Code.DEADLINE_MISSED:
            self._metrics.deadlines_missed.labels(verdict.station).inc()

    def on_comparison(self, comparison: Comparison) -> None:
        if (station := comparison.verdict.station) in self._stations:
            self._metrics.shadow_parts.labels(station, "judged" if comparison.finding else "skipped").inc()
            if comparison.outcome in DISAGREEMENTS:
                self._metrics.shadow_disagreements.labels(station, comparison.outcome).inc()

    def on_event(self, station: str, event: Event) -> None:
        if own := self._stations.get(station):
            own.events[event].inc()

    def on_removed(self, station: str) -> None:
        self._stations.pop(station, None)
        self._metrics.remove_station(station)
