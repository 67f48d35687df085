"""A part on its way to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field

from edged.model.inspector import Inspector
from edged.outputs.outbox import Facts
from edged.pictures.frame import Frame
from edged.sources.shot import Shot
from edged.verdict import Verdict

LATE = "deadline missed"
OVERLOADED = "deadline missed: overloaded"


@dataclass(frozen=True)
class Recipe:
    name: str
    inspector: Inspector


@dataclass(eq=False)
class Part:
    """Times are on the monotonic clock."""

    id: str
    recipe: Recipe
    """As it was when the part came, whatever changeover follows."""
    started: float
    due: float
    frame: Frame | None = None
    captured: float | None = None
    excuse: str = LATE
    """The reason to give should the deadline come first."""
    facts: Facts = field(default_factory=dict)
    """Committed with the verdict."""
    on_verdict: Callable[[Verdict], None] | None = None
    can_wait: bool = False
    """A file is still there after a restart, so a shutdown need not answer for it."""

    def show(self, shot: Shot) -> None:
        self.frame, self.captured, self.excuse = shot.frame, shot.captured, shot.problem or LATE
