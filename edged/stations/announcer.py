"""Numbers a finding, commits it, and tells everyone who listens."""

import time
from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

from edged.model.finding import Finding
from edged.outputs.bundle import Outputs
from edged.outputs.metrics import VERDICTS
from edged.outputs.outbox import Facts, Message
from edged.pictures.frame import Frame
from edged.stations.part import LATE, Part
from edged.verdict import Verdict, as_replayed

RECENT = 200


class Glance(NamedTuple):
    verdict: str
    score: float | None
    latency: float


class Announcer:
    """Called under the desk's lock, so `seq` is in the order of publication."""

    def __init__(self, station: str, outputs: Outputs) -> None:
        self._station, self._outputs = station, outputs
        metrics = outputs.metrics
        self._counters = {verdict: metrics.verdicts.labels(station, verdict) for verdict in VERDICTS}
        self._latency, self._commit_time = (
            metrics.latency.labels(station),
            metrics.stages.labels(station, "commit"),
        )
        self.counts: Counter[str] = Counter(dict.fromkeys(VERDICTS, 0))
        self.recent: deque[Glance] = deque(maxlen=RECENT)
        self.latest: tuple[Verdict, Frame | None] | None = None

    def announce(self, part: Part, finding: Finding, *, replayed: bool = False) -> None:
        outputs, now = self._outputs, time.monotonic()
        outputs.sequences[self._station] += 1
        verdict = Verdict(
            boot=outputs.boot,
            seq=outputs.sequences[self._station],
            line=outputs.mqtt.line,
            station=self._station,
            part_id=part.id,
            finding=finding,
            model=part.recipe.inspector.identity,
            recipe=part.recipe.name,
            captured_at=time.time() - (now - (part.captured or part.started)),
            latency=now - part.started,
        )
        messages = self._store(verdict, part.facts, replayed=replayed)
        if finding.verdict == "pass" and time.monotonic() > part.due:
            # The disk has held it past its deadline. Nobody has heard of it yet, so everybody hears the same.
            for message in messages:
                outputs.outbox.delivered(message)
            finding = part.recipe.inspector.refusal(LATE)
            verdict = replace(verdict, finding=finding, latency=time.monotonic() - part.started)
            messages = self._store(verdict, {}, replayed=replayed)
        # Counted first, so that whoever has heard a verdict finds it in the counters.
        self._counters[finding.verdict].inc()
        self.counts[finding.verdict] += 1
        if (finding.reason or "").startswith(LATE):
            outputs.metrics.deadlines_missed.labels(self._station).inc()
        if not replayed:
            self._latency.observe(verdict.latency)
            self.recent.append(Glance(finding.verdict, finding.score, verdict.latency))
            self.latest = verdict, part.frame
        outputs.mqtt.send(messages)
        if part.on_verdict:
            part.on_verdict(verdict)
        self._commit_time.observe(time.monotonic() - now)
        outputs.evidence.offer(verdict, part.frame)

    def _store(self, verdict: Verdict, facts: Facts, *, replayed: bool) -> list[Message]:
        topics = ["verdict"] if verdict.finding.verdict == "pass" else ["verdict", "alarm"]
        payload = as_replayed(verdict.payload()) if replayed else verdict.payload()
        return self._outputs.store(self._station, topics, payload, facts)
