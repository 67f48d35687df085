"""The journal on disk. Every call may wait for the disk, and raises sqlite3.Error or OSError when it refuses."""

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from edged.storage import totals
from edged.storage.changes import Changes, Entry
from edged.storage.database import connect, file_identity, open_read_only, require_version
from edged.storage.recovery import Damaged, Format, is_damage, is_json, open_checked, recover, remove_databases
from edged.storage.running_clock import RunningClock

VERSION_1 = """
CREATE TABLE messages (id INTEGER PRIMARY KEY, created REAL, topic TEXT, payload TEXT);
CREATE TABLE facts (station TEXT, kind TEXT, key TEXT, value TEXT, PRIMARY KEY (station, kind, key)) WITHOUT ROWID
"""
# `waiting` names each consumer that has yet to take the entry, in brackets. A topic was edged/LINE/STATION/KIND.
VERSION_2 = """
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, created REAL, line TEXT, station TEXT, kind TEXT, waiting TEXT, payload TEXT
);
CREATE INDEX not_taken ON entries (id) WHERE waiting != '';
INSERT INTO entries
    SELECT id, created, line, substr(rest, 1, instr(rest, '/') - 1), substr(rest, instr(rest, '/') + 1),
        CASE WHEN rest LIKE '%/alarm' THEN '[mqtt alarms]' ELSE '[mqtt]' END, payload
    FROM (
        SELECT *, substr(levels, 1, instr(levels, '/') - 1) AS line, substr(levels, instr(levels, '/') + 1) AS rest
        FROM (SELECT *, substr(topic, 7) AS levels FROM messages)
    );
DROP TABLE messages
"""
FORMAT = Format(
    (VERSION_1, f"{VERSION_2}; {totals.TABLE}"),
    damaged_rows={
        "entries": "waiting IS NULL OR (waiting != '' AND NOT ifnull("
        f"waiting GLOB '[[]*]' AND kind IN ('verdict', 'alarm', 'reply') AND {is_json('payload')}, 0))",
        "facts": f"NOT ifnull({is_json('key')} AND {is_json('value')}, 0)",
        "totals": totals.DAMAGED_ROWS,
    },
)
TRIM_BATCH = CHECKPOINT_EVERY = 1000


class Damage(NamedTuple):
    lost: int | None
    """How many entries that a consumer was waiting for could not be read; None if that is not known."""


class JournalFile:
    """One thread uses it, except for `sync`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.clock = RunningClock()
        self.damages: list[Damage] = []
        self.waiting: Counter[str] = Counter()
        """By consumer."""
        self._connection: sqlite3.Connection | None = None
        self._bytes = 0
        self._commits = self._commits_synced = self._commits_checkpointed = 0

    def open(self) -> sqlite3.Connection:
        if self._connection and file_identity(self.path) is None:
            self._write_again(self._connection)
        if self._connection is None:
            try:
                self._connection = self._opened()
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                self._connection = self._recovered()
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def commit(self, changes: Changes) -> Counter[str]:
        """All or nothing. Returns how many entries each consumer is now waiting for."""
        waiting: Counter[str] = Counter()
        with self._in_use() as connection, connection:
            for entry in changes.entries.values():
                consumers = changes.consumers[entry.id]
                row = *entry[:-1], "".join(f"[{consumer}]" for consumer in consumers), entry.payload
                connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                waiting.update(consumers)
            take = "UPDATE entries SET waiting = replace(waiting, ?2, '') WHERE id = ?1 AND instr(waiting, ?2)"
            for id_, consumer in changes.taken:
                waiting[consumer] -= connection.execute(take, (id_, f"[{consumer}]")).rowcount
            for (station, kind, key), value in changes.facts.items():
                name = station, kind, json.dumps(key)  # JSON keeps a file name that is not valid text intact
                if value is None:
                    connection.execute("DELETE FROM facts WHERE station = ? AND kind = ? AND key = ?", name)
                else:
                    connection.execute("REPLACE INTO facts VALUES (?, ?, ?, ?)", (*name, json.dumps(value)))
            totals.add_totals(connection, changes.totals, self.clock.now())
        self._commits += 1
        self._bytes += sum(len(entry.payload) for entry in changes.entries.values())
        self.waiting = self.waiting + waiting
        return self.waiting

    def entries_for(self, consumer: str, after: int, limit: int) -> list[Entry]:
        query = (
            "SELECT id, created, line, station, kind, payload FROM entries INDEXED BY not_taken "
            "WHERE waiting != '' AND id > ? AND instr(waiting, ?) ORDER BY id LIMIT ?"
        )
        with self._in_use() as connection:
            return [Entry(*row) for row in connection.execute(query, (after, f"[{consumer}]", limit))]

    def facts(self, station: str, kind: str) -> dict[str, Any]:
        """A disk that is full or read-only at the start can still be read."""
        if self._connection is None:
            return read_facts(self.path, station, kind)
        with self._in_use() as connection:
            return _facts(connection, station, kind)

    def trim(self, max_bytes: float, max_age: float) -> Counter[tuple[str, str]]:
        """Drops the oldest entries that are past a limit, one batch of them. Counts those not taken, with the limit."""
        dropped: Counter[tuple[str, str]] = Counter()
        size, last, oldest = self._bytes, None, self.clock.now() - max_age
        with self._in_use() as connection, connection:
            query = "SELECT id, created, waiting, length(payload) FROM entries ORDER BY id LIMIT ?"
            with contextlib.closing(connection.execute(query, [TRIM_BATCH])) as rows:
                for id_, created, waiting, length in rows:
                    if size <= max_bytes and (created or 0) >= oldest:
                        break
                    dropped.update((name, "size" if size > max_bytes else "age") for name in _consumers(waiting))
                    size, last = size - (length or 0), id_
            if last is not None:
                connection.execute("DELETE FROM entries WHERE id <= ?", [last])
        self._bytes = size
        self.waiting = self.waiting - Counter(name for name, _ in dropped.elements())
        return dropped

    def thin_out_totals(self, max_age: float) -> bool:
        """Says whether there is more to do."""
        with self._in_use() as connection, connection:
            return totals.thin_out(connection, self.clock.now(), max_age, TRIM_BATCH)

    def sync(self, *, make_room: bool) -> None:
        """The commit after a checkpoint waits for the disk, so the log is mostly just synced."""
        commits = self._commits
        with contextlib.suppress(OSError, sqlite3.Error):
            if commits > self._commits_synced:
                with Path(f"{self.path}-wal").open("rb") as log:
                    os.fdatasync(log.fileno())
                self._commits_synced = commits
            if commits > self._commits_checkpointed + CHECKPOINT_EVERY or (make_room and self._connection):
                self._commits_checkpointed = commits
                with contextlib.closing(connect(self.path, "mode=rw")) as own:
                    own.execute("PRAGMA wal_checkpoint(PASSIVE)")

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self.open()
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                self.close()  # opening it again recovers it
            raise

    def _write_again(self, deleted: sqlite3.Connection) -> None:
        """Someone has deleted the file. The open connection can still read all of it."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        remove_databases(self.path)
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as new:
                deleted.backup(new)
        except sqlite3.Error:
            remove_databases(self.path)
            raise
        self.close()

    def _opened(self) -> sqlite3.Connection:
        connection = open_checked(self.path, FORMAT)
        # `sync` normally checkpoints before this, and on another thread.
        connection.execute("PRAGMA wal_autocheckpoint=8000")
        sizes = "SELECT total(length(payload)), ifnull(max(created), 0) FROM entries"
        self._bytes, latest = connection.execute(sizes).fetchone()
        self.clock.resume_from(
            max(latest, *connection.execute("SELECT ifnull(max(created), 0) FROM totals").fetchone())
        )
        groups = connection.execute("SELECT waiting, count(*) FROM entries WHERE waiting != '' GROUP BY waiting")
        self.waiting = sum((Counter(dict.fromkeys(_consumers(names), count)) for names, count in groups), Counter())
        return connection

    def _recovered(self) -> sqlite3.Connection:
        damaged = recover(self.path, FORMAT)
        connection = self._opened()
        count = "SELECT count(*) FROM entries INDEXED BY not_taken WHERE waiting != ''"
        lost = None
        with contextlib.suppress(sqlite3.Error), contextlib.closing(open_read_only(damaged)) as before:
            lost = max(0, before.execute(count).fetchone()[0] - connection.execute(count).fetchone()[0])
        self.damages.append(Damage(lost))
        return connection


def read_facts(path: Path, station: str, kind: str) -> dict[str, Any]:
    """From a file of any format version, changing nothing."""
    if not os.access(path, os.F_OK):
        return {}
    try:
        return _facts_apart(open_read_only(path), path, station, kind)
    except sqlite3.OperationalError:  # it is locked, or there is no room to index its log
        if not Path(f"{path}-wal").stat().st_size:
            return _facts_apart(connect(path, "immutable=1"), path, station, kind)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(f"{path}-wal", f"{folder}/copy-wal")
        return _facts_apart(sqlite3.connect(shutil.copyfile(path, f"{folder}/copy")), path, station, kind)


def _facts_apart(connection: sqlite3.Connection, path: Path, station: str, kind: str) -> dict[str, Any]:
    with contextlib.closing(connection):
        return _facts(connection, station, kind) if require_version(connection, path, len(FORMAT.steps)) else {}


def _facts(connection: sqlite3.Connection, station: str, kind: str) -> dict[str, Any]:
    rows = connection.execute("SELECT key, value FROM facts WHERE station = ? AND kind = ?", (station, kind))
    try:
        return {json.loads(key): json.loads(value) for key, value in rows}
    except (ValueError, TypeError) as error:
        raise Damaged(error) from None


def _consumers(waiting: str | None) -> list[str]:
    return waiting[1:-1].split("][") if waiting else []
