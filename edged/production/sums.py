"""Adds up the journal's totals over a span of time."""

import math
import sqlite3
from typing import NamedTuple

from edged.production.spans import Span
from edged.storage.totals import CONDITION, QUARTER, SHADOW, Counted, Total
from edged.verdict import timestamp

# A verdict gives its time to the millisecond, cut off. The second keeps rounding from losing one.
MILLISECOND, ROUNDING_S = 1e-3, 1e-4
KEYS = "station, recipe, model, what, detail"
# In these, ?1 and ?2 are the span's ends. The tests of `start` let SQLite use the table's key.
INSIDE = "first_at >= ?1 AND last_at < ?2"
WHOLE_ROWS = f"""
SELECT {KEYS}, sum(amount) FROM totals WHERE start > ?1 - {QUARTER} AND start < ?2 AND {INSIDE} GROUP BY {KEYS}
"""
ROWS_CUT_THROUGH = f"""
SELECT {KEYS}, amount, first_at, last_at, first_entry, last_entry FROM totals
WHERE (start BETWEEN ?1 - {QUARTER} AND ?1 OR start BETWEEN ?2 - {QUARTER} AND ?2)
    AND last_at >= ?1 AND first_at < ?2 AND NOT ({INSIDE})
"""
OLDEST_VERDICT = """
SELECT id, json_extract(payload, '$.captured_at') FROM entries WHERE kind = 'verdict' ORDER BY id LIMIT 1
"""
COUNT_VERDICTS = """
SELECT count(*) FROM entries WHERE id BETWEEN ? AND ? AND kind = 'verdict' AND station = ?
    AND json_extract(payload, '$.recipe') = ? AND json_extract(payload, '$.model') = ?
    AND json_extract(payload, '$.verdict') = ?
    AND coalesce(json_extract(payload, '$.code'), json_extract(payload, '$.kind'), '') = ?
    AND json_extract(payload, '$.captured_at') >= ? AND json_extract(payload, '$.captured_at') < ?
"""
FIRST_AND_LAST = f"""
SELECT (SELECT min(first_at) FROM totals WHERE start = (SELECT min(start) FROM totals)),
    (SELECT max(last_at) FROM totals WHERE start >= (SELECT max(start) FROM totals) - {QUARTER})
"""


class Sums(NamedTuple):
    amounts: dict[Counted, float]
    is_exact: bool
    """False if a span's end lies among parts whose own verdicts are no longer kept."""


def first_and_last(connection: sqlite3.Connection) -> tuple[float, float] | None:
    """When the totals that are kept begin and end."""
    first, last = connection.execute(FIRST_AND_LAST).fetchone()
    return None if first is None else (first, last)


def sum_totals(connection: sqlite3.Connection, span: Span) -> Sums:
    amounts, is_exact = {Counted(*row[:-1]): row[-1] for row in connection.execute(WHOLE_ROWS, span)}, True
    oldest_entry, kept_since = connection.execute(OLDEST_VERDICT).fetchone() or (math.inf, None)
    for row in connection.execute(ROWS_CUT_THROUGH, span).fetchall():
        counted, total = Counted(*row[:5]), Total(*row[5:])
        end = total.last_at + MILLISECOND
        since, until = max(span.since, total.first_at), min(span.until, end)
        is_verdict = counted.what not in (CONDITION, SHADOW)
        is_kept = total.first_entry >= oldest_entry or (kept_since is not None and kept_since < timestamp(since))
        if is_verdict and is_kept:
            times = (
                timestamp(max(span.since + ROUNDING_S, total.first_at)),
                timestamp(min(span.until + ROUNDING_S, end)),
            )
            (amount,) = connection.execute(COUNT_VERDICTS, (*row[-2:], *counted, *times)).fetchone()
        else:
            amount = total.amount * (until - since) / (end - total.first_at)
            is_exact = is_exact and not is_verdict
        amounts[counted] = amounts.get(counted, 0) + amount
    return Sums(amounts, is_exact)
