"""Memory that processes can share, and giving memory back to the system."""

import ctypes
import os

CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def memory_file(name: str) -> int:
    """The descriptor of a file that has no path. Portable builds of Python lack `os.memfd_create`."""
    descriptor: int = _libc.memfd_create(name.encode(), CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def release_freed_memory() -> None:
    """glibc keeps what loading a model and dropping the last one freed: several times the model's size."""
    if trim := getattr(_libc, "malloc_trim", None):
        trim(0)
