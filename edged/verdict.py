"""The one answer that a part gets."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from edged.model.finding import Finding


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True, slots=True)
class Verdict:
    boot: str
    seq: int
    line: str
    station: str
    part_id: str
    finding: Finding
    model: str
    recipe: str
    captured_at: float
    """Seconds since the epoch: of the frame, or of the trigger where there was no frame."""
    latency: float

    def fields(self) -> dict[str, object]:
        return {
            "boot": self.boot,
            "seq": self.seq,
            "line": self.line,
            "station": self.station,
            "part_id": self.part_id,
            **self.finding.fields(),
            "model": self.model,
            "recipe": self.recipe,
            "captured_at": timestamp(self.captured_at),
            "latency_ms": round(self.latency * 1000, 2),
        }

    def payload(self) -> str:
        return json.dumps({**self.fields(), "replayed": False})


def as_replayed(payload: str) -> str:
    """Marks a verdict's payload; any other is left as it is."""
    live = '"replayed": false}'
    return payload.removesuffix(live) + '"replayed": true}' if payload.endswith(live) else payload
