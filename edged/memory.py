"""Memory that processes can share, and when freed memory goes back to the system."""

import ctypes
import os
from typing import NamedTuple

CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


class _AllocatorSetting(NamedTuple):
    """See mallopt(3)."""

    number: int
    variable: str
    value: int


_ALLOCATOR_SETTINGS = (
    _AllocatorSetting(-3, "MALLOC_MMAP_THRESHOLD_", 256_000_000),  # a smaller block comes from the heap
    _AllocatorSetting(-1, "MALLOC_TRIM_THRESHOLD_", 1_000_000_000),  # the heap keeps up to this much that is free
    _AllocatorSetting(-8, "MALLOC_ARENA_MAX", 1),  # a thread's own heap could not hold two large frames
)


def reuse_large_blocks() -> None:
    """For this process and those that it starts.

    By default glibc takes new pages from the system for each large frame. That costs twice as much as decoding it.
    """
    for setting in _ALLOCATOR_SETTINGS:
        os.environ[setting.variable] = str(setting.value)
        if mallopt := getattr(_libc, "mallopt", None):
            mallopt(setting.number, setting.value)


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
