"""Opens the daemon's SQLite files, and brings them up to today's format version."""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edged.errors import BadInput

log = logging.getLogger(__name__)


def open_database(path: Path, steps: Sequence[str]) -> sqlite3.Connection:
    """Commits survive a kill at once, and a power cut once the log is synced.

    `steps` are SQL scripts: the first makes version 1 from nothing, and each later one makes the next
    version. A step is one transaction, so a kill leaves one version or the other, whole.

    A damaged file is set aside, never deleted. Raises sqlite3.Error or OSError if the disk refuses.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return _open(path, steps)
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        set_aside(path)
        return _open(path, steps)


def connect(path: Path, options: str) -> sqlite3.Connection:
    """A further connection, which never waits for the first."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True, timeout=0)


def read_apart(path: Path, version: int, options: str, query: str, *arguments: object) -> list[Any]:
    """One query on a connection of its own. A file that cannot be read has no rows."""
    with contextlib.suppress(sqlite3.Error), contextlib.closing(connect(path, options)) as connection:
        _require_version(connection, path, version)
        return connection.execute(query, arguments).fetchall()
    return []


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(path: Path) -> None:
    aside = f"{path}.damaged-{time.time_ns()}"
    log.error("%s is damaged; it is kept as %s and a new one is started", path, aside)
    for suffix in ("", "-wal", "-shm"):
        if (file := Path(f"{path}{suffix}")).exists():
            file.rename(aside + suffix)


def _require_version(connection: sqlite3.Connection, path: Path, version: int) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > version:
        raise BadInput(f"{path} has format version {found}; this edged reads {version}: upgrade it")
    return found


def _open(path: Path, steps: Sequence[str]) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=0.05, check_same_thread=False)
    try:
        found = _require_version(connection, path, len(steps))
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=33554432"
        )
        for version, step in enumerate(steps[found:], found + 1):
            connection.executescript(f"BEGIN; {step}; PRAGMA user_version={version}; COMMIT")
    except BaseException:
        connection.close()
        raise
    return connection
