"""Every Prometheus metric. docs/monitoring.md explains them."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10)
REQUEST_OUTCOMES = ("accepted", "malformed", "retained", "repeated")

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._by_station: list[Counter | Gauge | Histogram] = []
        self.verdicts = self._counter("verdicts", "Verdicts given", "station", "verdict")
        self.defects = self._counter("defects", "Failed parts, by the kind of their defect", "station", "kind")
        self.latency = self._histogram("verdict_latency_seconds", "From trigger or capture to verdict", "station")
        self.stages = self._histogram("stage_seconds", "Time in each stage of an inspection", "station", "stage")
        self.deadline = self._gauge("deadline_seconds", "The configured deadline", "station")
        self.deadlines_missed = self._counter("deadlines_missed", "Parts with no result in time", "station")
        self.near_deadline = self._counter("near_deadline", "Verdicts that took over 80% of their deadline", "station")
        self.frames_dropped = self._counter("frames_dropped", "Frames skipped as stale or unusable", "station")
        self.triggers = self._counter("triggers", "Triggers received", "station", "outcome")
        self.camera_up = self._gauge("camera_up", "1 while the station's sources deliver", "station")
        self.camera_failures = self._counter("camera_failures", "Lost connections and failed attempts", "station")
        self.condition = self._gauge("condition", "1 while a condition is raised", "station", "condition")
        self.drift = self._gauge(
            "score_drift", "Passed parts' median score against calibration; 1 is the limit", "station"
        )
        self.changeovers = self._counter("changeovers", "Requests to change recipe", "station", "outcome")
        self.shadow_parts = self._counter("shadow_parts", "Parts that were offered to a shadow", "station", "outcome")
        self.shadow_disagreements = self._counter(
            "shadow_disagreements", "Parts that a shadow would have sorted otherwise", "station", "direction"
        )
        self.evidence_skipped = self._counter("evidence_skipped", "Pictures that were not kept", "station")
        self.evidence_bytes = self._gauge("evidence_bytes", "Size of the evidence kept")
        self.mqtt_connected = self._gauge("mqtt_connected", "1 while connected to the broker")
        self.mqtt_refused = self._counter("mqtt_refused", "Publishes and subscriptions that the broker refused")
        self.outbox_messages = self._gauge("outbox_messages", "Messages that the broker has not yet taken")
        self.outbox_dropped = self._counter("outbox_dropped", "Undelivered messages dropped at a limit", "reason")
        self.reloads = self._counter("reloads", "Reloads of the configuration", "outcome")
        for reason in ("size", "age", "disk"):
            self.outbox_dropped.labels(reason)
        for outcome in ("ok", "failed"):
            self.reloads.labels(outcome)

    def add_station(self, station: str) -> None:
        """Counters start at 0, so that Prometheus sees their first step."""
        for counter in (
            self.deadlines_missed,
            self.near_deadline,
            self.frames_dropped,
            self.camera_failures,
            self.evidence_skipped,
        ):
            counter.labels(station)
        for outcome in REQUEST_OUTCOMES:
            self.triggers.labels(station, outcome)
        for outcome in ("ok", "failed"):
            self.changeovers.labels(station, outcome)

    def remove_station(self, station: str) -> None:
        for metric in self._by_station:
            metric.remove_by_labels({"station": station})

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return self._noted(Counter(f"edged_{name}", text, labels, registry=self.registry), labels)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return self._noted(Gauge(f"edged_{name}", text, labels, registry=self.registry), labels)

    def _histogram(self, name: str, text: str, *labels: str) -> Histogram:
        return self._noted(Histogram(f"edged_{name}", text, labels, registry=self.registry, buckets=BUCKETS), labels)

    def _noted[M: (Counter, Gauge, Histogram)](self, metric: M, labels: tuple[str, ...]) -> M:
        if "station" in labels:
            self._by_station.append(metric)
        return metric
