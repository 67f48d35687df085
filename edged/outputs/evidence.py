"""Evidence on disk: frames and maps as files, their verdicts in an SQLite index, under a quota."""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edged.config.schema import EvidenceConfig
from edged.model.heat import Heat
from edged.outputs.database import open_database
from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame
from edged.verdict import Verdict

VERSION_1 = """
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT, station TEXT, part_id TEXT, captured REAL, verdict TEXT,
    payload TEXT, files TEXT, heat BLOB, heat_layout TEXT, size INTEGER, label TEXT
);
CREATE INDEX by_part ON records (part_id);
CREATE INDEX by_time ON records (captured)
"""
# A released step never changes: a new format is a new step.
FORMAT_STEPS = (VERSION_1,)
INDEX = "index.db"
ROW_OVERHEAD = 200
EVICTION_BATCH = 100


@dataclass(frozen=True)
class Record:
    id: int
    verdict: dict[str, Any]
    files: list[Path]
    """The picture, then any geometry; none for a part that had no frame."""
    heat: Heat | None
    label: str | None


@dataclass(frozen=True)
class Query:
    station: str | None = None
    part_id: str | None = None
    since: float | None = None
    until: float | None = None
    rejects_only: bool = False
    before_id: int | None = None


class EvidenceStore:
    """Raises OSError or sqlite3.Error when the disk refuses."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._size: int | None = None

    def add(self, verdict: Verdict, frame: Frame | None, *, hurry: bool = False) -> None:
        heat, payload = verdict.finding.heat, json.dumps(verdict.fields())
        layout = heat and json.dumps([heat.values.shape, heat.box, heat.threshold])
        values = heat.values.astype("<f4").tobytes() if heat else b""
        # A part id is the PLC's text, so it stays out of file names.
        folder = self.folder / verdict.station / time.strftime("%Y-%m-%d", time.gmtime(verdict.captured_at))
        name = f"{time.strftime('%H%M%S', time.gmtime(verdict.captured_at))}-{verdict.boot[:8]}-{verdict.seq}"
        try:
            files = write_frame(folder, name, frame, hurry=hurry) if frame else []
            size = sum(file.stat().st_size for file in files) + len(values) + len(payload) + ROW_OVERHEAD
            names = json.dumps([str(file.relative_to(self.folder)) for file in files])
            row = verdict.station, verdict.part_id, verdict.captured_at, verdict.finding.verdict
            self._execute(
                "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
                *row,
                payload,
                names,
                values,
                layout,
                size,
            )
        except (OSError, sqlite3.Error):
            for orphan in folder.rglob(f"{name}.*"):
                orphan.unlink()
            raise
        self._size = None if self._size is None else self._size + size

    def evict(self, quota: EvidenceConfig) -> int:
        """Removes the oldest records until the rest fit. Returns the size of the rest."""
        size = int(self._execute("SELECT total(size) FROM records")[0][0]) if self._size is None else self._size
        self._size = None
        while True:
            if size > quota.max_mb * 1e6:
                doomed = self._execute("SELECT id, files, size FROM records ORDER BY id LIMIT 1")
            else:
                expired = time.time() - quota.max_age_days * 86_400
                doomed = self._execute(
                    "SELECT id, files, size FROM records WHERE captured < ? LIMIT ?", expired, EVICTION_BATCH
                )
            if not doomed:
                self._size = size
                return size
            for id_, files, freed in doomed:
                for name in json.loads(files):
                    self._remove(self.folder / name)
                self._execute("DELETE FROM records WHERE id = ?", id_)
                size -= freed

    def find(self, query: Query, limit: int) -> list[Record]:
        """The newest first."""
        tests = {
            "station = ?": query.station,
            "part_id = ?": query.part_id,
            "captured >= ?": query.since,
            "captured < ?": query.until,
            "verdict != ?": "pass" if query.rejects_only else None,
            "id < ?": query.before_id,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        where = " AND ".join(given) or "1"
        statement = (
            f"SELECT id, payload, files, heat, heat_layout, label FROM records WHERE {where} ORDER BY id DESC LIMIT ?"
        )
        return [self._record(*row) for row in self._execute(statement, *given.values(), limit)]

    def find_all(self, query: Query) -> Iterator[Record]:
        while records := self.find(query, 500):
            yield from records
            query = replace(query, before_id=records[-1].id)

    def get(self, id_: int) -> Record | None:
        return next((record for record in self.find(Query(before_id=id_ + 1), 1) if record.id == id_), None)

    def set_label(self, id_: int, label: str) -> None:
        self._execute("UPDATE records SET label = ? WHERE id = ?", label, id_)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _execute(self, statement: str, *arguments: object) -> list[Any]:
        with self._lock:
            self._connection = self._connection or open_database(self.folder / INDEX, FORMAT_STEPS)
            with self._connection:
                return self._connection.execute(statement, arguments).fetchall()

    def _record(
        self, id_: int, payload: str, files: str, values: bytes, layout: str | None, label: str | None
    ) -> Record:
        heat = None
        if layout:
            shape, box, threshold = json.loads(layout)
            heat = Heat(np.frombuffer(values, "<f4").reshape(shape), tuple(box), threshold)
        return Record(id_, json.loads(payload), [self.folder / name for name in json.loads(files)], heat, label)

    def _remove(self, file: Path) -> None:
        file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the folders go with their last file
            for folder in file.parents[: len(file.relative_to(self.folder).parents) - 1]:
                folder.rmdir()
