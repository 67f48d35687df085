"""The outputs that all stations of a line share."""

import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from edged.outputs.evidence_keeper import EvidenceKeeper
from edged.outputs.metrics import Metrics
from edged.outputs.mqtt import MqttLink
from edged.outputs.outbox import Facts, Message, Outbox


@dataclass(frozen=True)
class Outputs:
    metrics: Metrics
    outbox: Outbox
    mqtt: MqttLink
    evidence: EvidenceKeeper
    state_dir: Path
    picture_folders: tuple[Path, ...] = ()
    """Where the daemon itself writes pictures, which a watched folder may contain."""
    boot: str = field(default_factory=lambda: uuid.uuid4().hex)
    sequences: Counter[str] = field(default_factory=Counter)
    """Each station's last `seq`, kept here so that a reload does not reset it."""

    def store(self, station: str, kinds: list[str], payload: str, facts: Facts | None = None) -> list[Message]:
        """Commits one payload for each of a station's topics, with `facts`. Only then may it be sent."""
        return self.outbox.commit([(self.mqtt.topic(station, kind), payload) for kind in kinds], facts)
