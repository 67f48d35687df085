"""The durable outbox: messages that the broker has not yet taken, and facts that must outlive a kill.

A verdict's messages and its facts (which file it was of, which trigger it answers) are one
transaction. When the disk refuses, changes wait in memory and are written once it relents.
"""

import contextlib
import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from edged.config.schema import DEFAULT_RECIPE, OutboxConfig
from edged.outputs.database import connect, is_damage, open_database, read_apart, set_aside
from edged.outputs.metrics import Metrics

VERSION_1 = """
CREATE TABLE messages (id INTEGER PRIMARY KEY, created REAL, topic TEXT, payload TEXT);
CREATE TABLE facts (station TEXT, kind TEXT, key TEXT, value TEXT, PRIMARY KEY (station, kind, key)) WITHOUT ROWID
"""
# A released step never changes: a new format is a new step.
FORMAT_STEPS = (VERSION_1,)
SELECT_FACTS = "SELECT key, value FROM facts WHERE station = ? AND kind = ?"
MAX_UNSAVED, FACTS_A_PART = 20_000, 4
TRIM_BATCH = CHECKPOINT_EVERY = 1000
# While the disk refuses, facts that come and go need never be written.
PASSING_KINDS = ("open", "seen")
log = logging.getLogger(__name__)


class Message(NamedTuple):
    id: int
    created: float
    """On the outbox's own clock, which runs only with the daemon and ignores steps of the wall clock."""
    topic: str
    payload: str


class Fact(NamedTuple):
    station: str
    kind: str
    key: str


Facts = Mapping[Fact, object]
"""A value of None forgets the fact."""


def recipe_of_first_release(path: Path, station: str) -> str | None:
    """0.2.0 kept the chosen recipe here. None if that cannot be read. This changes nothing."""
    if any(path.parent.glob(f"{path.name}.damaged-*")):
        return None
    if not os.access(path, os.F_OK):
        return DEFAULT_RECIPE
    # Even a reader would leave a log behind, under its own user, if there is none yet.
    options = "mode=ro" if os.access(f"{path}-wal", os.F_OK) else "immutable=1"
    try:
        with contextlib.closing(connect(path, options)) as connection:
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                return DEFAULT_RECIPE
            return str(
                _decoded(connection.execute(SELECT_FACTS, (station, "recipe")).fetchall()).get("chosen", DEFAULT_RECIPE)
            )
    except (sqlite3.Error, ValueError):
        return None


class Outbox:
    def __init__(self, path: Path, limits: OutboxConfig, metrics: Metrics) -> None:
        self.limits = limits
        self.problem: str | None = None
        """Why nothing is reaching the disk, while that lasts."""
        self.last_id = time.time_ns() // 1000
        self._path, self._metrics = path, metrics
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._epoch = -time.monotonic()
        self._saved_count = self._saved_bytes = self._commits = 0
        self._unsaved: dict[int, Message] = {}
        self._unsaved_facts: dict[Fact, object] = {}
        self._delivered: set[int] = set()
        metrics.outbox_messages.set_function(self.__len__)
        self._save()

    def __len__(self) -> int:
        return max(0, self._saved_count + len(self._unsaved) - len(self._delivered))

    def now(self) -> float:
        return self._epoch + time.monotonic()

    def commit(self, messages: Iterable[tuple[str, str]] = (), facts: Facts | None = None) -> list[Message]:
        """Stores (topic, payload) pairs and facts together. Never raises."""
        created = self.now()
        with self._lock:
            added = [Message(self.last_id + n, created, *message) for n, message in enumerate(messages, 1)]
            self.last_id += len(added)
            self._unsaved.update((message.id, message) for message in added)
            for fact, value in (facts or {}).items():
                if value is None and fact.kind in PASSING_KINDS and self._unsaved_facts.get(fact) is not None:
                    del self._unsaved_facts[fact]
                else:
                    self._unsaved_facts[fact] = value
            if self.problem is None:
                self._save()
            while len(self._unsaved) > MAX_UNSAVED:
                del self._unsaved[next(iter(self._unsaved))]
                self._drop("disk", 1)
            while len(self._unsaved_facts) > FACTS_A_PART * MAX_UNSAVED:
                del self._unsaved_facts[next(iter(self._unsaved_facts))]
                log.error("The outbox cannot be written, and is forgetting which parts it has answered")
            return added

    def delivered(self, message: Message) -> None:
        """Written with the next change: a kill before then only sends the message again."""
        with self._lock:
            if self._unsaved.pop(message.id, None) is None:
                self._delivered.add(message.id)

    def waiting(self, after: int, up_to: int, limit: int) -> list[Message]:
        """The oldest undelivered messages in a range of ids."""
        with self._lock:
            query = "SELECT * FROM messages WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
            saved = [Message(*row) for row in self._read(query, after, up_to, limit + len(self._delivered))]
            unsaved = [message for message in self._unsaved.values() if after < message.id <= up_to]
            return sorted(message for message in saved + unsaved if message.id not in self._delivered)[:limit]

    def facts(self, station: str, kind: str) -> dict[str, Any]:
        with self._lock:
            found = _decoded(self._read(SELECT_FACTS, station, kind))
            found |= {fact.key: value for fact, value in self._unsaved_facts.items() if fact[:2] == (station, kind)}
            return {key: value for key, value in found.items() if value is not None}

    def maintain(self) -> None:
        """About once a second, off the verdicts' path: retries the disk, applies the limits, and syncs."""
        with self._lock:
            self._save()
        while self._trim():
            pass
        # The commit after a checkpoint waits for the disk, so the log is mostly just synced.
        with contextlib.suppress(OSError, sqlite3.Error):
            with Path(f"{self._path}-wal").open("rb") as journal:
                os.fdatasync(journal.fileno())
            if self._commits > CHECKPOINT_EVERY or self.problem:
                self._commits = 0
                with contextlib.closing(connect(self._path, "mode=rw")) as own:
                    own.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        with self._lock:
            self._save()
            if self._unsaved:
                log.error("%d undelivered messages could not be saved, and are lost", len(self._unsaved))
            if self._connection:
                self._connection.close()
            self._connection, self.problem = None, "closed"

    def _save(self) -> None:
        try:
            connection = self._connection or self._open()
            # Once the disk has refused, only a real write shows that it has recovered.
            facts = self._unsaved_facts | ({Fact("", "probe", ""): time.time()} if self.problem else {})
            with connection:
                removed = [
                    size
                    for id_ in self._delivered
                    for (size,) in connection.execute(
                        "DELETE FROM messages WHERE id = ? RETURNING length(payload)", [id_]
                    )
                ]
                connection.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", self._unsaved.values())
                for (station, kind, key), value in facts.items():
                    # JSON keeps a file name that is not valid text intact.
                    row = [station, kind, json.dumps(key)]
                    if value is None:
                        connection.execute("DELETE FROM facts WHERE station = ? AND kind = ? AND key = ?", row)
                    else:
                        connection.execute("REPLACE INTO facts VALUES (?, ?, ?, ?)", [*row, json.dumps(value)])
        except (sqlite3.Error, OSError) as error:
            self._fail(error)
            return
        self._commits += 1
        self._saved_count += len(self._unsaved) - len(removed)
        self._saved_bytes += sum(len(message.payload) for message in self._unsaved.values()) - sum(removed)
        self._unsaved, self._unsaved_facts, self._delivered = {}, {}, set()
        if self.problem:
            log.warning("The outbox is being saved again")
            self.problem = None

    def _fail(self, error: Exception) -> None:
        if self.problem is None:
            log.error(
                "Cannot write %s (%s). Inspection goes on, but a kill would lose undelivered verdicts",
                self._path,
                error,
            )
        self.problem = f"cannot write the outbox: {error}"
        if is_damage(error) and self._connection:
            self._connection.close()
            self._connection = None
            self._drop("disk", self._saved_count)
            with contextlib.suppress(OSError):
                set_aside(self._path)

    def _open(self) -> sqlite3.Connection:
        connection = open_database(self._path, FORMAT_STEPS)
        self._connection = connection
        # maintain() normally checkpoints before this, and on another thread.
        connection.execute("PRAGMA wal_autocheckpoint=8000")
        totals = "SELECT count(*), total(length(payload)), ifnull(max(id), 0), ifnull(max(created), 0) FROM messages"
        self._saved_count, self._saved_bytes, last_id, created = connection.execute(totals).fetchone()
        self.last_id = max(self.last_id, last_id)
        self._epoch += max(0, created - self.now())
        return connection

    def _read(self, query: str, *arguments: object) -> list[Any]:
        """A disk that is full or read-only at start-up can still be read."""
        if self._connection is None:
            return read_apart(self._path, len(FORMAT_STEPS), "immutable=1", query, *arguments)
        with contextlib.suppress(sqlite3.Error):
            return self._connection.execute(query, arguments).fetchall()
        return []

    def _trim(self) -> bool:
        """Drops one batch of the oldest messages that are past a limit. True if there may be more."""
        with self._lock:
            if self.problem:
                return False
            excess = self._saved_bytes - self.limits.max_mb * 1e6
            oldest = self.now() - self.limits.max_age_days * 86_400
            dropped = 0
            for message in self.waiting(0, self.last_id, TRIM_BATCH):
                if excess <= 0 and message.created >= oldest:
                    break
                self._drop("size" if excess > 0 else "age", 1)
                self.delivered(message)
                excess -= len(message.payload)
                dropped += 1
            self._save()
            return dropped == TRIM_BATCH

    def _drop(self, reason: str, count: int) -> None:
        log.error("The outbox is dropping undelivered messages (limit: %s)", reason)
        self._metrics.outbox_dropped.labels(reason).inc(count)


def _decoded(facts: list[tuple[str, str]]) -> dict[str, Any]:
    return {json.loads(key): json.loads(value) for key, value in facts}
