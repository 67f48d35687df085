"""Shifts and days, in the line PC's local time."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

MIDNIGHT = (time(0),)


class Span(NamedTuple):
    """Seconds since the epoch. `since` belongs to it, and `until` does not."""

    since: float = -math.inf
    until: float = math.inf


def periods(starts: Sequence[time], since: float) -> Iterator[Span]:
    """One after another, from the one that holds `since`. They begin at these times of each day."""
    day, begin = datetime.fromtimestamp(since).date() - timedelta(1), -math.inf
    while True:
        # On the night that the clocks go forward, a start that does not exist may fall after the next one.
        for end in sorted(datetime.combine(day, start).timestamp() for start in starts):
            if end > max(since, begin):
                yield Span(begin, end)
            begin = max(begin, end)
        day += timedelta(1)


def period_at(starts: Sequence[time], moment: float) -> Span:
    return next(periods(starts, moment))
