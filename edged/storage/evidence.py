"""Finding and marking evidence. It needs no daemon, and reads every format version as it is."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from edged.files import exists
from edged.model.finding import MAIN_VIEW
from edged.model.heat import Heat
from edged.storage.database import connect, open_read_only, require_version
from edged.storage.evidence_query import Query
from edged.storage.recovery import Damaged, Format, is_json

VERSION_1 = """
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT, station TEXT, part_id TEXT, captured REAL, verdict TEXT,
    payload TEXT, files TEXT, heat BLOB, heat_layout TEXT, size INTEGER, label TEXT
);
CREATE INDEX by_part ON records (part_id);
CREATE INDEX by_time ON records (captured)
"""
# `entry` is the verdict's id in the journal, and `created` is on the running clock.
# An orphan is a picture whose record was lost. It still counts towards the quota.
# With several cameras, `files` and `heat` hold each view's in turn, and `views` has its count of files and its layout.
# `kinds` lists those of all the part's views and pockets, if it has any.
# `for_review` holds all that the review queue filters by, so that no search reads the large rows.
VERSION_2 = f"""
ALTER TABLE records ADD COLUMN entry INTEGER;
ALTER TABLE records ADD COLUMN created REAL;
ALTER TABLE records ADD COLUMN views TEXT;
ALTER TABLE records ADD COLUMN shadow TEXT;
ALTER TABLE records ADD COLUMN recipe TEXT;
ALTER TABLE records ADD COLUMN kinds TEXT;
ALTER TABLE records ADD COLUMN label_kind TEXT;
UPDATE records SET created = captured, recipe = iif({is_json("payload")}, json_extract(payload, '$.recipe'), NULL);
CREATE INDEX for_review ON records (id, station, captured, verdict, recipe, kinds, label, label_kind, shadow);
CREATE UNIQUE INDEX by_entry ON records (entry);
CREATE INDEX by_age ON records (created);
CREATE TABLE orphans (id INTEGER PRIMARY KEY, files TEXT, size INTEGER, created REAL)
"""
_NO_FILES = f"NOT ifnull({is_json('files')} AND typeof(size) = 'integer' AND typeof(created) = 'real', 0)"
_NOT_JSON = " OR ".join(
    f"({name} IS NOT NULL AND NOT {is_json(name)})" for name in ("heat_layout", "views", "shadow", "kinds")
)
FORMAT = Format(
    (VERSION_1, VERSION_2),
    damaged_rows={
        "records": f"{_NO_FILES} OR NOT ifnull({is_json('payload')}, 0) OR {_NOT_JSON}",
        "orphans": _NO_FILES,
    },
)
INDEX = "index.db"
Label = Literal["good", "defective"]


class KeptView(NamedTuple):
    files: list[Path]
    """The picture, then any geometry; none if the frame was not kept."""
    heat: Heat | None


class Mark(NamedTuple):
    """What a person made of a part."""

    label: Label
    kind: str | None = None
    """Of its defect, if they named one."""


@dataclass(frozen=True)
class Record:
    id: int
    verdict: dict[str, Any]
    views: dict[str, KeptView]
    mark: Mark | None
    shadow: dict[str, Any] | None
    """What a shadow model made of the part, if it disagreed."""

    @property
    def files(self) -> list[Path]:
        return self.views[MAIN_VIEW].files

    @property
    def shown_view(self) -> str:
        """The view that decided, unless only another has a frame."""
        decided = str(self.verdict.get("view", MAIN_VIEW))
        with_frames = [name for name, view in self.views.items() if view.files]
        return with_frames[0] if with_frames and decided not in with_frames else decided

    def finding_of(self, view: str) -> dict[str, Any]:
        return dict(self.verdict.get("views", {}).get(view, self.verdict))


class Evidence:
    """Each call has a connection of its own, so none waits for the writer. Raises sqlite3.Error."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._index = folder, folder / INDEX

    def find(self, query: Query, limit: int, *, oldest_first: bool = False) -> list[Record]:
        order = f"ORDER BY id {'ASC' if oldest_first else 'DESC'}"
        rows = self._select(f"SELECT * FROM records WHERE id IN (SELECT id {{}} {order} LIMIT {limit}) {order}", query)
        try:
            return [self._record(dict(row)) for row in rows]
        except ValueError, TypeError:
            raise Damaged("a record is damaged; the daemon mends the index when it starts") from None

    def find_all(self, query: Query) -> Iterator[Record]:
        while records := self.find(query, 500):
            yield from records
            query = replace(query, before_id=records[-1].id)

    def get(self, id_: int) -> Record | None:
        return next(iter(self.find(Query(after_id=id_ - 1, before_id=id_ + 1), 1)), None)

    def count(self, query: Query) -> int:
        return sum(row[0] for row in self._select("SELECT count(*) {}", query))

    def stations_and_kinds(self, query: Query) -> tuple[set[str], set[str]]:
        """Those that the matching records have. A kind may be a model's or a person's."""
        rows = self._select("SELECT DISTINCT station, kinds, label_kind {}", query)
        by_models = {kind for row in rows for kind in json.loads(row["kinds"] or "[]")}
        by_people = {row["label_kind"] for row in rows if row["label_kind"]}
        return {row["station"] for row in rows}, by_models | by_people

    def set_mark(self, id_: int, mark: Mark | None) -> None:
        label, kind = mark or (None, None)
        with contextlib.closing(connect(self._index, "mode=rw", timeout=2)) as connection, connection:
            connection.execute("UPDATE records SET label = ?, label_kind = ? WHERE id = ?", (label, kind, id_))

    def _select(self, statement: str, query: Query) -> list[sqlite3.Row]:
        """The `{}` in `statement` becomes the FROM and WHERE of the records that match."""
        if not exists(self._index):
            return []
        with contextlib.closing(open_read_only(self._index)) as connection:
            version = require_version(connection, self._index, len(FORMAT.steps))
            if version == 0:
                return []
            has_better_index = query.part_id is not None or query.entry is not None
            index = "INDEXED BY for_review" if version > 1 and not has_better_index else ""
            condition, values = query.as_sql()
            connection.row_factory = sqlite3.Row
            return connection.execute(statement.format(f"FROM records {index} WHERE {condition}"), values).fetchall()

    def _record(self, row: dict[str, Any]) -> Record:
        files, values = [self._folder / name for name in json.loads(row["files"])], row["heat"]
        only_view = {MAIN_VIEW: (len(files), json.loads(row["heat_layout"] or "null"))}
        views = {}
        for name, (count, layout) in (json.loads(row.get("views") or "{}") or only_view).items():
            heat = None
            if layout:
                shape, box, threshold = layout
                heat = Heat(np.frombuffer(values, "<f4", shape[0] * shape[1]).reshape(shape), tuple(box), threshold)
                values = values[heat.values.nbytes :]
            views[name], files = KeptView(files[:count], heat), files[count:]
        mark = Mark(row["label"], row.get("label_kind")) if row["label"] else None
        return Record(row["id"], json.loads(row["payload"]), views, mark, json.loads(row.get("shadow") or "null"))
