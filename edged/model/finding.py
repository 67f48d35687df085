"""What a model makes of one frame."""

from dataclasses import dataclass, field
from typing import Literal

from edged.model.heat import Heat, Region
from edged.model.locating.placement import Pose

Outcome = Literal["pass", "fail", "not_inspected"]


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Outcome
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    kind: str | None = None
    branches: dict[str, float] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    colour_only: bool = False
    heat: Heat | None = None
    pose: Pose | None = None
    """Where the part or the scene was found."""
    brightness: float | None = None
    """Of the light, which was 1 in training."""

    def fields(self) -> dict[str, object]:
        """What `edged score --json` and a verdict message say of it."""
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "kind": self.kind,
            "score": self.score,
            "threshold": self.threshold,
            "branches": self.branches,
            "regions": self.regions,
            "colour_only": self.colour_only,
        }
