"""The one answer that a part gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum, auto

from edged.model.finding import MAIN_VIEW, Finding
from edged.pictures.frame import Frame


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
    deadline: float
    """Both in seconds, from the trigger or the capture."""
    replayed: bool = False
    """It is not live: the part went by in an earlier run, and may have had a verdict then."""
    frames: Mapping[str, Frame] = field(default_factory=dict)
    """By view, for those that had one."""
    view_models: Mapping[str, str] = field(default_factory=dict)
    stages: Mapping[str, float] = field(default_factory=dict)
    """The seconds that it waited for its model, and that the model took."""

    def fields(self) -> dict[str, object]:
        views = {name: one.fields() | {"model": self.view_models[name]} for name, one in self.finding.views.items()}
        return {
            "boot": self.boot,
            "seq": self.seq,
            "line": self.line,
            "station": self.station,
            "part_id": self.part_id,
            **self.finding.fields(),
            **({"view": self.finding.view, "views": views} if views else {}),
            "model": self.model,
            "recipe": self.recipe,
            "captured_at": timestamp(self.captured_at),
            "latency_ms": round(self.latency * 1000, 2),
            "replayed": self.replayed,
        }


class ShadowOutcome(StrEnum):
    AGREED = auto()
    SHADOW_REJECTS = auto()
    """The running model passed the part, and the shadow would not have."""
    SHADOW_PASSES = auto()
    SKIPPED = auto()


DISAGREEMENTS = (ShadowOutcome.SHADOW_REJECTS, ShadowOutcome.SHADOW_PASSES)


@dataclass(frozen=True, slots=True)
class Comparison:
    """What a shadow model made of a part that has had its verdict."""

    verdict: Verdict
    entry: int
    """The verdict's id in the journal."""
    model: str | None
    finding: Finding | None
    """None if the shadow skipped the part."""

    @property
    def outcome(self) -> ShadowOutcome:
        if self.finding is None:
            return ShadowOutcome.SKIPPED
        shadow_passes = self.finding.verdict == "pass"
        if shadow_passes == (self.verdict.finding.of_view(MAIN_VIEW).verdict == "pass"):
            return ShadowOutcome.AGREED
        return ShadowOutcome.SHADOW_PASSES if shadow_passes else ShadowOutcome.SHADOW_REJECTS
