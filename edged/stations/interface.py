"""All that passes between a station and the rest of the daemon."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from edged.codes import Refusal
from edged.config.schema import StationConfig
from edged.storage.changes import Facts
from edged.verdict import Comparison, Verdict

FAULTS = ("camera_lost", "model_stuck", "recipe_unknown")
"""The conditions under which a station cannot inspect."""
LINE_CONDITIONS = ("storage", "records_lost", "pictures_dropped", "mqtt_refused")
"""Those that every station of a line shows together."""
LOSS_SHOWN_S = 900
"""How long `records_lost` stays raised."""
CONDITIONS = (
    *FAULTS,
    "geometry_missing",
    "image_unhealthy",
    "missed_deadlines",
    "parts_touch",
    "not_inspected",
    "reject_rate",
    "reject_run",
    "drift",
    "camera_moved",
    "light_changed",
    "shadow_down",
    *LINE_CONDITIONS,
)


class Condition(NamedTuple):
    detail: str
    since: float
    """Seconds since the epoch."""


@dataclass(frozen=True, slots=True)
class StationState:
    name: str
    ready: bool
    camera_up: bool
    recipe: str
    model: str
    threshold: float
    deadline: float
    """In seconds."""
    drift: float
    conditions: Mapping[str, Condition]
    kinds: Sequence[str] = ()
    """The defects that its models can name."""
    shadow: str | None = None
    """The model that runs beside this recipe's."""

    def fields(self) -> dict[str, object]:
        return {"ready": self.ready, "model": self.model, "recipe": self.recipe, "conditions": sorted(self.conditions)}


class Event(Enum):
    """What is only counted."""

    FRAME_DROPPED = auto()
    CAMERA_FAILED = auto()
    TRIGGER_ACCEPTED = auto()
    CHANGEOVER_DONE = auto()
    CHANGEOVER_FAILED = auto()


class Outputs(Protocol):
    """Where a station's verdicts and states go. No call waits."""

    boot: str
    line: str

    @property
    def is_behind(self) -> bool:
        """Parts that can wait should do so. Any thread may ask."""

    def next_seq(self, station: str) -> int: ...

    def publish(self, verdict: Verdict, facts: Facts, on_told: Callable[[int], None], *, due: float) -> None:
        """`facts` are stored with it. It goes out by `due`, whatever the disk does.

        `on_told` gets its id in the journal.
        """

    def compare(self, comparison: Comparison) -> None: ...

    def show(self, state: StationState) -> None: ...

    def count(self, station: str, event: Event) -> None: ...


class StationControl(Protocol):
    """What an adapter may ask of a station."""

    @property
    def config(self) -> StationConfig: ...

    @property
    def state(self) -> StationState: ...

    @property
    def details_now(self) -> Mapping[str, str | None]:
        """For a condition that counts parts, its detail with the present count. Any thread may ask."""

    def trigger(self, part_id: str, *, late: float, refusal: Refusal | None = None) -> asyncio.Future[None]:
        """The part gets one verdict. Once the future is done, that holds across a kill too.

        The trigger may have been sent `late` seconds ago. With a `refusal`, the part is not inspected.
        """

    def note_unjudged_part(self, late: float) -> None:
        """A trigger that cannot be read still means that another part is coming into view."""

    def change_over(self, recipe: str, on_done: Callable[[str | None], None]) -> None:
        """`on_done` gets None on success, or else what went wrong."""
