"""Triggers and commands from outside: how they are read, and how a trigger outlives a kill."""

import itertools
import threading
import time
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field, StrictInt, StrictStr, ValidationError

from edged.errors import BadInput, first_problem
from edged.outputs.outbox import Fact, Facts, Outbox

MAX_MESSAGE_BYTES = 4096
MAX_REMEMBERED = 100_000
REDELIVERY_S = 30

Text = Annotated[StrictStr, Field(min_length=1, max_length=256)]
Request = TypeVar("Request", bound=BaseModel)


class TriggerRequest(BaseModel):
    part_id: Annotated[Text | Annotated[StrictInt, Field(gt=-(10**30), lt=10**30)], AfterValidator(str)]


class Addressed(BaseModel):
    """As much of a command as a reply needs."""

    id: Text | StrictInt | None = None


class Command(Addressed):
    recipe: Text


def parse(kind: type[Request], payload: bytes) -> Request:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadInput(f"the message has {len(payload):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    try:
        # A PLC sends a fixed-length string, padded with zeros.
        return kind.model_validate_json(payload.rstrip(b"\0"))
    except ValidationError as error:
        raise BadInput(first_problem(error)) from None


class TriggerBook:
    """Remembers, on disk, the triggers that still need an answer and the part ids lately seen."""

    def __init__(self, station: str, boot: str, outbox: Outbox, window: float) -> None:
        self.window = window
        self._station, self._outbox = station, outbox
        self._keys = (f"{boot}-{number}" for number in itertools.count())
        self._lock = threading.Lock()
        # The wall clock is all there is across a restart; within a run it is not trusted.
        ages = {part_id: abs(time.time() - at) for part_id, at in outbox.facts(station, "seen").items()}
        self._seen: dict[str, float] = {
            part_id: time.monotonic() - ages[part_id] for part_id in sorted(ages, key=lambda p: -ages[p])
        }

    def unanswered(self) -> list[tuple[str, float, Facts]]:
        """What an earlier run accepted and never answered: part id, time, and the facts that close it."""
        found = sorted(self._outbox.facts(self._station, "open").items(), key=lambda item: item[1][1])
        return [(part_id, at, {Fact(self._station, "open", key): None}) for key, (part_id, at) in found]

    def is_repeat(self, part_id: str, *, redelivered: bool) -> bool:
        """A carrier may bring its id back with another part, so only a broker's redelivery is known for long."""
        window = max(self.window, REDELIVERY_S) if redelivered else self.window
        return time.monotonic() - self._seen.get(part_id, float("-inf")) < window

    def accept(self, part_id: str) -> Facts:
        """Returns the facts to commit with the verdict."""
        with self._lock:
            self._seen.pop(part_id, None)
            self._seen[part_id] = time.monotonic()
            pending, now = Fact(self._station, "open", next(self._keys)), time.time()
            self._outbox.commit(facts={pending: [part_id, now], Fact(self._station, "seen", part_id): now})
        return {pending: None}

    def forget_old(self) -> None:
        with self._lock:
            old: list[str] = []
            for part_id in self._seen:
                if self.is_repeat(part_id, redelivered=True) and len(self._seen) - len(old) <= MAX_REMEMBERED:
                    break
                old.append(part_id)
            for part_id in old:
                del self._seen[part_id]
            if old:
                self._outbox.commit(facts={Fact(self._station, "seen", part_id): None for part_id in old})
