"""Why a part was not inspected: a fixed word for programs, and a sentence for people."""

from enum import StrEnum, auto
from typing import NamedTuple

from edged.errors import BadInput


class Code(StrEnum):
    """docs/mqtt.md explains each. A released word never changes."""

    DEADLINE_MISSED = auto()
    NO_FRAME = auto()
    BAD_FRAME = auto()
    PARTS_TOUCH = auto()
    UNREADABLE = auto()
    WRONG_SHAPE = auto()
    WRONG_BIT_DEPTH = auto()
    WRONG_GEOMETRY = auto()
    IMAGE_UNHEALTHY = auto()
    GEOMETRY_MISSING = auto()
    RECIPE_UNKNOWN = auto()
    MISSED_TRIGGER = auto()
    INVALID_SCORE = auto()
    MODEL_ERROR = auto()
    DAEMON_STOPPING = auto()
    DAEMON_RESTARTED = auto()


class Refusal(NamedTuple):
    code: Code
    reason: str


class UnfitFrame(BadInput):
    """The frame is not of the kind that the model was trained on."""

    def __init__(self, code: Code, reason: str) -> None:
        super().__init__(reason)
        self.refusal = Refusal(code, reason)

    def __reduce__(self) -> tuple[type[UnfitFrame], tuple[object, ...]]:
        return type(self), tuple(self.refusal)
