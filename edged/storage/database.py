"""Opens the daemon's SQLite files, and brings them up to today's format version."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from edged.errors import BadInput


def open_database(path: Path, steps: Sequence[str]) -> sqlite3.Connection:
    """Commits survive a kill at once, and a power cut once the log is synced.

    `steps` are SQL scripts: the first makes version 1 from nothing, and each later one makes the next
    version. A step is one transaction, so a kill leaves one version or the other, whole.

    Raises sqlite3.Error or OSError if the disk refuses or the file is damaged.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=0.05, check_same_thread=False)
    try:
        found = require_version(connection, path, len(steps))
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=33554432"
        )
        for version, step in enumerate(steps[found:], found + 1):
            connection.executescript(f"BEGIN; {step}; PRAGMA user_version={version}; COMMIT")
    except BaseException:
        connection.close()
        raise
    return connection


def connect(path: Path, options: str, timeout: float = 0) -> sqlite3.Connection:
    """A further connection, which waits `timeout` seconds for the first."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True, timeout=timeout)


def open_read_only(path: Path) -> sqlite3.Connection:
    # Even a reader would leave a log behind, under its own user, if there is none yet.
    return connect(path, "mode=ro" if os.access(f"{path}-wal", os.F_OK) else "immutable=1", timeout=0.2)


def require_version(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > newest:
        raise BadInput(f"{path} has format version {found}; this edged reads {newest}: upgrade it")
    return found


def file_identity(path: Path) -> tuple[int, int] | None:
    """SQLite goes on writing to a file that has been deleted, so this is kept at opening and compared."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino
