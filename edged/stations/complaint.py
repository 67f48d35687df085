"""The words of a condition whose figures change with every part."""

from typing import NamedTuple, Self


class Complaint(NamedTuple):
    published: str
    """It changes seldom, since each change is a message."""
    now: str
    """As it stands after the last part, for the page."""

    @classmethod
    def new(cls, text: str) -> Self:
        return cls(text, text)
