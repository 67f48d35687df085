"""What the journal holds, and a batch of changes to it on the way to the disk."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from edged.storage.totals import MINUTE, Counted, Total


class Entry(NamedTuple):
    id: int
    created: float
    """On the journal's running clock."""
    line: str
    station: str
    kind: str
    """`verdict` or `reply`; or `alarm`, from format version 1."""
    payload: str
    """A JSON object."""


class Fact(NamedTuple):
    """Names something that a station must still know after a kill, such as that a file has been judged."""

    station: str
    kind: str
    key: str


Facts = Mapping[Fact, object]
"""A value of None forgets the fact."""


@dataclass
class Changes:
    entries: dict[int, Entry] = field(default_factory=dict)
    consumers: dict[int, set[str]] = field(default_factory=dict)
    """Who has yet to take each of `entries`."""
    taken: set[tuple[int, str]] = field(default_factory=set)
    """Earlier entries, each with the consumer that has now taken it."""
    facts: dict[Fact, object] = field(default_factory=dict)
    totals: dict[tuple[int, Counted], Total] = field(default_factory=dict)
    """By the start of their minute."""
    more_waiting: Counter[str] = field(default_factory=Counter)
    """What all this adds to each consumer's count."""

    def __bool__(self) -> bool:
        return bool(self.entries or self.taken or self.facts or self.totals)

    def add(self, entry: Entry, consumers: set[str]) -> None:
        self.entries[entry.id], self.consumers[entry.id] = entry, consumers
        for consumer in consumers:
            self.more_waiting[consumer] += 1

    def take(self, entry: int, consumer: str) -> None:
        self.more_waiting[consumer] -= 1
        if entry in self.consumers:
            self.consumers[entry].discard(consumer)
        else:
            self.taken.add((entry, consumer))

    def count(self, counted: Counted, total: Total) -> None:
        key = int(total.last_at // MINUTE * MINUTE), counted
        self.totals[key] = self.totals[key] + total if key in self.totals else total

    def extend(self, later: Changes) -> None:
        for entry in later.entries.values():
            self.add(entry, later.consumers[entry.id])
        for taken in later.taken:
            self.take(*taken)
        self.facts |= later.facts
        for (_, counted), total in later.totals.items():
            self.count(counted, total)

    def drop_oldest(self) -> set[str]:
        """Returns the consumers that will never get that entry."""
        oldest = next(iter(self.entries))
        del self.entries[oldest]
        self.more_waiting.subtract(self.consumers[oldest])
        return self.consumers.pop(oldest)
