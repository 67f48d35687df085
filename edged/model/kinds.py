"""The kinds of defect that a model can name, and their numbers for a PLC."""

import re
import zlib
from collections.abc import Sequence

from edged.arrays import Array

GOOD_NAMES = ("good", "ok", "normal", "pass")
"""A folder of pictures with one of these names holds good parts. Any other name is a kind of defect."""
NEARLY_GOOD = re.compile(r"(good|ok)[\W\d_]", re.IGNORECASE)
MISSING = "missing"
UNKNOWN_KIND = "unknown"
"""What counts call a defect that has no kind."""
KINDS = "kinds"
"""The graph's output with a vote for each of the manifest's kinds. A kind that the defect is not like gets 0."""
MAX_KINDS = 100
NO_KIND_NUMBER, MISSING_NUMBER, FIRST_NUMBER, LAST_NUMBER = 0, 1, 100, 32_767


def likeliest_kind(votes: Array, names: Sequence[str]) -> str | None:
    return names[int(votes.argmax())] if votes.max() > 0 else None


def kind_number(kind: str | None) -> int:
    """It comes from the name alone, so no training can change it. PLC programs hold these numbers."""
    if kind is None:
        return NO_KIND_NUMBER
    if kind.casefold() == MISSING:
        return MISSING_NUMBER
    return FIRST_NUMBER + zlib.crc32(kind.casefold().encode()) % (LAST_NUMBER - FIRST_NUMBER + 1)
