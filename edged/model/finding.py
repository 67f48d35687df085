"""What a model makes of one frame."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self, TypedDict

from edged.codes import Code, Refusal
from edged.model.heat import Heat, Region, UnplacedHeat
from edged.model.locating.placement import Placement, Pose

Outcome = Literal["pass", "fail", "not_inspected"]
WORST_FIRST = ("fail", "not_inspected", "pass")
MAIN_VIEW = "main"
"""The name of a station's own camera, beside any further views."""


class Pocket(TypedDict):
    """One of a tray's parts, with its box in the frame."""

    verdict: Outcome
    score: float | None
    kind: str | None
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Outcome
    code: Code | None = None
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    kind: str | None = None
    branches: dict[str, float] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    colour_only: bool = False
    stored_heat: Heat | UnplacedHeat | None = None
    pose: Pose | None = None
    """Where the part or the scene was found."""
    brightness: float | None = None
    """Of the light, which was 1 in training."""
    placement: Placement | None = None
    is_flawed: bool = False
    """Locating fails the part, whatever the model makes of it."""
    parts: list[Pocket] | None = None
    """For a tray, in reading order."""
    views: Mapping[str, Finding] = field(default_factory=dict)
    """Where there are several cameras. The other fields are then those of the view that decided."""
    view: str = MAIN_VIEW

    @property
    def heat(self) -> Heat | None:
        """In the frame's coordinates. For a passed part it is worked out at each call."""
        return self.stored_heat.placed() if isinstance(self.stored_heat, UnplacedHeat) else self.stored_heat

    def of_view(self, view: str) -> Finding:
        return self.views.get(view, self)

    @classmethod
    def refused(cls, refusal: Refusal, threshold: float | None = None) -> Self:
        return cls("not_inspected", refusal.code, refusal.reason, threshold=threshold)

    def fields(self) -> dict[str, object]:
        """What `edged score --json` and a verdict message say of it."""
        return {
            "verdict": self.verdict,
            "code": self.code,
            "reason": self.reason,
            "kind": self.kind,
            "score": self.score,
            "threshold": self.threshold,
            "branches": self.branches,
            "regions": self.regions,
            "colour_only": self.colour_only,
            **({} if self.parts is None else {"parts": self.parts}),
        }


def combine(findings: Iterable[Finding]) -> Finding:
    """A whole fails if any result fails. Otherwise it is not inspected if any is not, and otherwise it passes."""
    return min(findings, key=lambda finding: WORST_FIRST.index(finding.verdict))
