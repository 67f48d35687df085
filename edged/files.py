"""Reading a file within a limit, and writing one so that no reader sees half of it."""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edged.errors import BadInput


def exists(path: Path) -> bool:
    """Raises OSError where it cannot tell, as in a folder that is closed to us. `Path.exists` says no there."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput("not a regular file")
        if status.st_size > limit:
            raise BadInput(f"the file has {status.st_size:,} bytes; the limit is {limit:,}")
        with path.open("rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise BadInput(f"cannot read the file: {error.strerror}") from None


def require_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Fail before long work, not after it. None of `inputs` may be overwritten."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
            raise BadInput(f"cannot write {path}: it is one of this command's inputs")
    except FileExistsError:
        raise BadInput(f"cannot write in {path.parent}: it is not a folder") from None
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'permission denied'}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden name to write to, and renames it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
