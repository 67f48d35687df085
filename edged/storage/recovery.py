"""Finds damage in an SQLite file, and moves what can still be read into a new one."""

import contextlib
import logging
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from edged.storage.database import connect, open_database

FILE_SUFFIXES = ("", "-wal", "-shm")
# From SQLite's file format: the header, and the part of it that counts pages. Zeros there mean "look at the file".
HEADER_BYTES, PAGE_COUNTS = 100, slice(28, 40)
log = logging.getLogger(__name__)


class Format(NamedTuple):
    steps: Sequence[str]
    """See `open_database`. A released step never changes: a new format is a new step."""
    damaged_rows: Mapping[str, str]
    """For each table, the SQL condition. SQLite itself does not notice damage inside a value."""


class Damaged(sqlite3.DatabaseError):
    """Damage that SQLite did not raise an error for."""


def is_json(column: str) -> str:
    """As SQL. `json_valid` alone looks no further than a zero byte."""
    return f"(json_valid({column}) AND NOT instr(CAST({column} AS BLOB), x'00'))"


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    unknown_header = "unsupported file format" in str(error)
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or unknown_header


def open_checked(path: Path, form: Format) -> sqlite3.Connection:
    """As `open_database`, but it reads the whole file and raises for any damage."""
    try:
        connection = open_database(path, form.steps)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # the tables are not those of the version in its header
            raise Damaged(error) from None
        raise
    try:
        if (complaint := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise Damaged(complaint)
        if form.damaged_rows.keys() - _columns(connection).keys():
            raise Damaged("a table is missing")
        for table, condition in form.damaged_rows.items():
            if connection.execute(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1").fetchone():
                raise Damaged(f"a row of {table} cannot be read")
    except BaseException:
        connection.close()
        raise
    return connection


def recover(path: Path, form: Format) -> Path:
    """Returns where the damaged file is kept: it is never deleted. Nobody may have `path` open for writing."""
    source, rebuilt = Path(f"{path}.source"), Path(f"{path}.rebuilt")
    try:
        remove_databases(source, rebuilt)
        _copy_with_new_header(path, source)
        _copy_rows(source, rebuilt, form.steps)
        with contextlib.closing(open_database(rebuilt, form.steps)) as connection, connection:
            for table, condition in form.damaged_rows.items():
                connection.execute(f"DELETE FROM {table} WHERE {condition}")
        aside = Path(f"{path}.damaged-{time.time_ns()}")
        for suffix in FILE_SUFFIXES:
            with contextlib.suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        rebuilt.rename(path)
    finally:
        remove_databases(source, rebuilt)
    log.error("%s was damaged. What could be read is recovered, and the damaged file is kept as %s", path, aside)
    return aside


def remove_databases(*databases: Path) -> None:
    for database in databases:
        for suffix in FILE_SUFFIXES:
            Path(f"{database}{suffix}").unlink(missing_ok=True)


def _copy_with_new_header(path: Path, copy: Path) -> None:
    """SQLite reads nothing of a file whose header is damaged, and all of ours have much the same one."""
    with contextlib.closing(sqlite3.connect(copy)) as empty:
        empty.executescript("PRAGMA journal_mode=WAL; CREATE TABLE any (thing)")
    header = bytearray(copy.read_bytes()[:HEADER_BYTES])
    header[PAGE_COUNTS] = bytes(len(header[PAGE_COUNTS]))
    shutil.copyfile(path, copy)
    with copy.open("r+b") as file:
        file.write(header)
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")


def _copy_rows(source: Path, target: Path, steps: Sequence[str]) -> None:
    """`target` gets the version whose tables `source` has."""
    with contextlib.closing(connect(source, "mode=rw")) as damaged:
        damaged.text_factory = lambda text: text.decode(errors="replace")
        try:
            damaged.execute("PRAGMA writable_schema=ON")  # which also overlooks a file that was cut short
            tables = _columns(damaged)
        except sqlite3.DatabaseError:
            return
        for version in range(1, len(steps) + 1):
            with contextlib.closing(open_database(target, steps[:version])) as new, new:
                if _columns(new) == tables:
                    for table, columns in tables.items():
                        insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"
                        new.executemany(insert, _readable_rows(damaged, table))
                    return


def _columns(connection: sqlite3.Connection) -> dict[str, list[str]]:
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    names = "SELECT name FROM pragma_table_info(?)"
    return {table: [name for (name,) in connection.execute(names, [table])] for (table,) in tables.fetchall()}


def _readable_rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """From the first row up to the damage, and then from the last row back to it."""
    keys = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table]).fetchall()
    for direction in ("ASC", "DESC"):
        query, read = f"SELECT * FROM {table} ORDER BY {', '.join(f'{key} {direction}' for (key,) in keys)}", 0
        with contextlib.suppress(sqlite3.DatabaseError):
            for row in connection.execute(query):
                read += 1
                yield row
            return
        with contextlib.suppress(sqlite3.DatabaseError):  # Python reads one row ahead, and so drops the last good one
            yield from connection.execute(f"{query} LIMIT 1 OFFSET {read}").fetchall()
