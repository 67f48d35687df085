"""Finds a part's verdicts in the journal, which has them even where no evidence was kept."""

import json
import sqlite3
from typing import Any

from edged.production.sums import OLDEST_VERDICT

# Looking for the text first saves parsing every payload.
_BY_PART_ID = """
SELECT payload FROM entries WHERE instr(payload, :text) AND kind = 'verdict'
    AND json_extract(payload, '$.part_id') = :part_id ORDER BY id DESC LIMIT :limit
"""
_BY_ENTRY = "SELECT payload FROM entries WHERE id = :entry AND kind = 'verdict'"


def verdicts_of(journal: sqlite3.Connection, part_id: str, entry: int | None, limit: int) -> list[dict[str, Any]]:
    """The newest first. With `entry`, only the verdict that has this id in the journal, which is far quicker."""
    values = {"text": f'"part_id": {json.dumps(part_id)}', "part_id": part_id, "entry": entry, "limit": limit}
    rows = journal.execute(_BY_PART_ID if entry is None else _BY_ENTRY, values)
    return [json.loads(payload) for (payload,) in rows]


def history_start(journal: sqlite3.Connection) -> str | None:
    """The capture time of the oldest verdict that the journal still has."""
    _, captured_at = journal.execute(OLDEST_VERDICT).fetchone() or (None, None)
    return captured_at
