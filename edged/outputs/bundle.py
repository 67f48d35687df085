"""The outputs that all stations of a line share."""

import math
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from edged.outputs.evidence_keeper import EvidenceKeeper
from edged.outputs.metrics import Metrics
from edged.outputs.mqtt import MqttLink
from edged.outputs.outbox import Facts, Outbox
from edged.verdict import as_replayed


@dataclass(frozen=True)
class Outputs:
    metrics: Metrics
    outbox: Outbox
    mqtt: MqttLink
    evidence: EvidenceKeeper
    picture_folders: tuple[Path, ...] = ()
    """Where the daemon itself writes pictures, which a watched folder may contain."""
    boot: str = field(default_factory=lambda: uuid.uuid4().hex)
    sequences: Counter[str] = field(default_factory=Counter)
    """Each station's last `seq`, kept here so that a reload does not reset it."""

    def publish(
        self, station: str, kinds: list[str], payload: str, facts: Facts | None = None, due: float = math.inf
    ) -> bool:
        """Commits one payload for each of a station's topics, with `facts`, and only then sends it.

        If the commit ends after `due`, the payload goes out as replayed and this returns False.
        """
        messages = self.outbox.commit([(self.mqtt.topic(station, kind), payload) for kind in kinds], facts)
        on_time = time.monotonic() <= due
        self.mqtt.send(messages if on_time else [one._replace(payload=as_replayed(payload)) for one in messages])
        return on_time
