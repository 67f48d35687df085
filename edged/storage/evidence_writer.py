"""Writes evidence, frames as files and their verdicts in an index, and keeps it under its quota."""

import contextlib
import json
import math
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from edged.config.schema import EvidenceConfig
from edged.files import exists, replacing
from edged.model.finding import MAIN_VIEW
from edged.model.heat import Heat
from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame
from edged.storage.database import file_identity
from edged.storage.evidence import FORMAT, INDEX, KeptView
from edged.storage.recovery import Damaged, is_damage, open_checked, recover
from edged.storage.running_clock import RunningClock

ROW_OVERHEAD = 200
# Pictures stop this far short of a full disk, to leave the journal and the index room.
RESERVED_BYTES = 100_000_000
# The pictures that this module names, and what a kill leaves of one. No other file is ever removed.
OWN_FILE = re.compile(r"\d{6}-[0-9a-f]{8}-\d+\.\w+|\.[0-9a-f]{32}\.partial")


class EvidenceWriter:
    """For one thread. Raises OSError or sqlite3.Error when the disk refuses."""

    def __init__(self, folder: Path) -> None:
        self.size = 0
        self.recovered_at = -math.inf
        """When the index was last found damaged, on the monotonic clock."""
        self._folder = folder
        self._clock = RunningClock()
        self._connection: sqlite3.Connection | None = None
        self._identity: object = None

    def write_frames(
        self, verdict: dict[str, Any], frames: Mapping[str, Frame], *, uncompressed: bool
    ) -> dict[str, list[Path]]:
        """`verdict` is a payload's fields. A part id is the PLC's text, so it stays out of file names."""
        self._open()
        self._require_room()
        captured = datetime.fromisoformat(verdict["captured_at"])
        folder = self._folder / verdict["station"] / f"{captured:%Y-%m-%d}"
        name, written = f"{captured:%H%M%S}-{verdict['boot'][:8]}-{verdict['seq']}", {}
        try:
            for view, frame in frames.items():
                view_folder = folder if view == MAIN_VIEW else folder / "views" / view
                written[view] = write_frame(view_folder, name, frame, uncompressed=uncompressed)
        except OSError:
            for file in chain(*written.values()):
                self._remove(file)
            raise
        return written

    def add_shadow(self, entry: int, shadow: dict[str, object]) -> bool:
        """False if this entry of the journal has no record."""
        with self._transaction() as connection:
            update = "UPDATE records SET shadow = ? WHERE entry = ?"
            return connection.execute(update, (json.dumps(shadow), entry)).rowcount > 0

    def add(self, entry: int, verdict: dict[str, Any], views: Mapping[str, KeptView], quota: EvidenceConfig) -> None:
        """An entry that has a record already gets no second one."""
        payload = json.dumps({key: value for key, value in verdict.items() if key != "replayed"})
        files = [file for view in views.values() for file in view.files]
        values = b"".join(view.heat.values.astype("<f4").tobytes() for view in views.values() if view.heat)
        layouts = {name: (len(view.files), _layout_of(view.heat)) for name, view in views.items()}
        kinds = _kinds_in(verdict)
        size = sum(file.stat().st_size for file in files) + len(values) + len(payload) + ROW_OVERHEAD
        row = {
            "station": verdict["station"],
            "part_id": verdict["part_id"],
            "captured": datetime.fromisoformat(verdict["captured_at"]).timestamp(),
            "verdict": verdict["verdict"],
            "recipe": verdict["recipe"],
            "kinds": json.dumps(kinds) if kinds else None,
            "payload": payload,
            "files": self._names(files),
            "heat": values,
            "heat_layout": json.dumps(layouts[MAIN_VIEW][1]),
            "views": json.dumps(layouts) if len(layouts) > 1 else None,
            "size": size,
            "entry": entry,
        }
        insert = f"INSERT OR IGNORE INTO records ({', '.join(row)}, created) VALUES ({'?, ' * len(row)}?)"
        try:
            with self._transaction() as connection:
                added = connection.execute(insert, (*row.values(), self._clock.now())).rowcount
        except OSError, sqlite3.Error:
            for file in files:
                self._remove(file)
            raise
        if added:
            self.size += size
        if self.size > quota.max_mb * 1e6:
            self.evict(quota)

    def evict(self, quota: EvidenceConfig) -> None:
        """Removes the oldest until the rest fit."""
        self._open()
        expired = self._clock.now() - quota.max_age_days * 86_400
        for table in ("orphans", "records"):
            while True:
                with self._transaction() as connection:
                    query = f"SELECT id, files, size, created FROM {table} ORDER BY created, id LIMIT 1"
                    oldest = connection.execute(query).fetchone()
                    if oldest is None:
                        break
                    id_, names, size, created = oldest
                    if self.size <= quota.max_mb * 1e6 and created >= expired:
                        break
                    for name in json.loads(names):
                        self._remove(self._folder / name)
                    connection.execute(f"DELETE FROM {table} WHERE id = ?", [id_])
                self.size -= size

    def upgrade(self) -> None:
        """Brings an index that exists to today's format."""
        if exists(self._folder / INDEX):
            self._open()

    def try_disk(self, station: str) -> None:
        """Only a real write shows that the trouble is over."""
        self._require_room()
        with replacing(probe := self._folder / station / "probe") as partial:
            partial.write_bytes(bytes(4096))
        self._remove(probe)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._open() as connection:
                yield connection
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            if isinstance(error, sqlite3.DatabaseError) and not is_damage(error):
                raise
            self.close()  # opening it again recovers it
            raise Damaged(error) from None

    def _open(self) -> sqlite3.Connection:
        if self._connection and file_identity(self._folder / INDEX) != self._identity:
            self.close()  # someone has cleared the folder
        if self._connection is None:
            try:
                connection = open_checked(self._folder / INDEX, FORMAT)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                recover(self._folder / INDEX, FORMAT)
                self.recovered_at = time.monotonic()
                connection = open_checked(self._folder / INDEX, FORMAT)
            connection.execute("PRAGMA busy_timeout=2000")  # for the page, which stores marks
            both = "SELECT files, size, created FROM records UNION ALL SELECT files, size, created FROM orphans"
            self._clock.resume_from(connection.execute(f"SELECT ifnull(max(created), 0) FROM ({both})").fetchone()[0])
            self._adopt_orphans(connection, {name for row in connection.execute(both) for name in json.loads(row[0])})
            self.size = int(connection.execute(f"SELECT total(size) FROM ({both})").fetchone()[0])
            self._connection, self._identity = connection, file_identity(self._folder / INDEX)
        return self._connection

    def _adopt_orphans(self, connection: sqlite3.Connection, known: set[str]) -> None:
        with connection:
            for file in self._folder.glob("*/????-??-??/**/*"):
                if str(file.relative_to(self._folder)) not in known and OWN_FILE.fullmatch(file.name):
                    row = self._names([file]), file.stat().st_size, self._clock.now()
                    connection.execute("INSERT INTO orphans VALUES (NULL, ?, ?, ?)", row)

    def _require_room(self) -> None:
        if shutil.disk_usage(self._folder).free < RESERVED_BYTES:
            raise OSError("the disk is nearly full")

    def _names(self, files: list[Path]) -> str:
        return json.dumps([str(file.relative_to(self._folder)) for file in files])

    def _remove(self, file: Path) -> None:
        file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the folders go with their last file
            for folder in file.parents[: len(file.relative_to(self._folder).parents) - 1]:
                folder.rmdir()


def _kinds_in(verdict: dict[str, Any]) -> list[str]:
    views = [verdict, *verdict.get("views", {}).values()]
    pockets = [pocket for view in views for pocket in view.get("parts", ())]
    return sorted({finding["kind"] for finding in views + pockets if finding.get("kind")})


def _layout_of(heat: Heat | None) -> list[object] | None:
    return [heat.values.shape, heat.box, heat.threshold] if heat else None
