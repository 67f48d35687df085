"""A part on its way to a verdict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from edged.codes import Code, Refusal
from edged.model.finding import MAIN_VIEW, Finding
from edged.pictures.frame import Frame
from edged.sources.shot import Shot
from edged.storage.changes import Facts
from edged.workers.model import Model

LATE = Refusal(Code.DEADLINE_MISSED, "deadline missed")
OVERLOADED = Refusal(Code.DEADLINE_MISSED, "deadline missed: overloaded")


@dataclass(frozen=True)
class Recipe:
    name: str
    models: Mapping[str, Model]
    """By view."""
    refusal: Refusal | None = None
    """Set if it is not known to be the right one. Its models then never run."""

    @property
    def model(self) -> Model:
        return self.models[MAIN_VIEW]


class Stage(Enum):
    WAITING = auto()
    """Its deadline has not begun: it is a file, or a frame of a video, that waits for its turn."""
    OPEN = auto()
    CLOSED = auto()


@dataclass(eq=False, slots=True)
class Inspection:
    """One view of one part: the frame, and then what the model found in it."""

    frame: Frame | None = None
    captured: float | None = None
    refusal: Refusal = LATE
    """What to say if no finding comes."""
    finding: Finding | None = None
    stages: dict[str, float] = field(default_factory=dict)

    def show(self, shot: Shot) -> None:
        self.frame, self.captured, self.refusal = shot.frame, shot.captured, shot.problem or LATE


@dataclass(eq=False, slots=True)
class Part:
    """Times are on the monotonic clock."""

    id: str
    recipe: Recipe
    """As it was when the part came, whatever changeover follows."""
    views: Mapping[str, Inspection]
    stage: Stage = Stage.WAITING
    started: float = math.inf
    due: float = math.inf
    facts: Facts = field(default_factory=dict)
    """Stored with the verdict."""
    can_wait: bool = False
    """It will come again after a restart, so a shutdown need not answer for it."""
    replayed: bool = False
    told: bool = False
    """Its verdict has gone out."""

    @property
    def main(self) -> Inspection:
        return self.views[MAIN_VIEW]
