"""Production totals, in the journal's file. They are stored with the verdicts that they count, and outlive them."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from edged.verdict import Verdict

# `created` is on the running clock. The other times are seconds since the epoch.
TABLE = """
CREATE TABLE totals (
    start INTEGER, station TEXT, recipe TEXT, model TEXT, what TEXT, detail TEXT,
    amount REAL, first_at REAL, last_at REAL, first_entry INTEGER, last_entry INTEGER, created REAL,
    PRIMARY KEY (start, station, recipe, model, what, detail)
) WITHOUT ROWID
"""
DAMAGED_ROWS = (
    "NOT ifnull(" + " AND ".join(f"typeof({name}) = 'real'" for name in ("amount", "first_at", "last_at")) + ", 0)"
)
# Totals are kept by the minute, and after this long by the quarter of an hour, which suits every time zone.
MINUTE, QUARTER, BY_THE_MINUTE_S = 60, 900, 8 * 86_400
CONDITION, SHADOW = "condition", "shadow"
_ADD = """
ON CONFLICT DO UPDATE SET amount = amount + excluded.amount,
    first_at = min(first_at, excluded.first_at), last_at = max(last_at, excluded.last_at),
    first_entry = min(first_entry, excluded.first_entry), last_entry = max(last_entry, excluded.last_entry)
"""


class Counted(NamedTuple):
    station: str
    recipe: str
    model: str
    what: str
    """A verdict, CONDITION or SHADOW."""
    detail: str
    """In that order: the kind or the code, the condition's name, or the shadow's outcome. It may be empty."""


@dataclass(frozen=True, slots=True)
class Total:
    amount: float
    """Parts, or seconds under a condition."""
    first_at: float
    last_at: float
    first_entry: int = 0
    last_entry: int = 0
    """The journal's entries that it counts lie between these."""

    def __add__(self, other: Total) -> Total:
        return Total(
            self.amount + other.amount,
            min(self.first_at, other.first_at),
            max(self.last_at, other.last_at),
            min(self.first_entry, other.first_entry),
            max(self.last_entry, other.last_entry),
        )


Totals = Mapping[tuple[int, Counted], Total]
"""By the start of the minute."""


def counted_as(verdict: Verdict) -> Counted:
    finding = verdict.finding
    return Counted(verdict.station, verdict.recipe, verdict.model, finding.verdict, finding.code or finding.kind or "")


def add_totals(connection: sqlite3.Connection, totals: Totals, now: float) -> None:
    for (start, counted), total in totals.items():
        row = start, *counted, total.amount, total.first_at, total.last_at, total.first_entry, total.last_entry, now
        connection.execute(f"INSERT INTO totals VALUES ({', '.join('?' * len(row))}) {_ADD}", row)


def thin_out(connection: sqlite3.Connection, now: float, max_age: float, batch: int) -> bool:
    """Drops what is too old and joins old minutes, for one batch. Says whether there is more to do."""
    connection.execute("DELETE FROM totals WHERE created < ?", [now - max_age])
    due = f"start % {QUARTER} AND created < ?1"
    query = f"SELECT max(start), count(*) FROM (SELECT start FROM totals WHERE {due} ORDER BY start LIMIT ?2)"
    last, count = connection.execute(query, (now - BY_THE_MINUTE_S, batch)).fetchone()
    if count:
        columns = "station, recipe, model, what, detail, amount, first_at, last_at, first_entry, last_entry, created"
        old, values = f"FROM totals WHERE {due} AND start <= ?2", (now - BY_THE_MINUTE_S, last)
        connection.execute(f"INSERT INTO totals SELECT start - start % {QUARTER}, {columns} {old} {_ADD}", values)
        connection.execute(f"DELETE {old}", values)
    return bool(count == batch)
