"""Memory that the daemon shares with its cameras and workers, so that a frame is written once on its way to a model."""

import contextlib
import math
import mmap
import os
import threading
import weakref
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from edged.arrays import Array
from edged.memory import memory_file
from edged.pictures.frame import Frame

# Only addresses: a page takes memory once it has been written.
SIZE = 1 << 35


class Place(NamedTuple):
    """Where an array lies in the shared memory."""

    offset: int
    shape: tuple[int, ...]
    dtype: str


class SharedPixels:
    """The memory has no name, so a kill leaves nothing behind. Any thread may use it."""

    def __init__(self, descriptor: int | None = None) -> None:
        """A child process gives the daemon's `descriptor`."""
        self.descriptor = memory_file("edged-frames") if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self._memory: mmap.mmap | None = None
        # Under a tight `ulimit` nothing is shared, and frames travel through the children's sockets.
        with contextlib.suppress(OSError, ValueError):
            if descriptor is None:
                os.ftruncate(self.descriptor, SIZE)
            self._memory = mmap.mmap(self.descriptor, SIZE)
        self._lock = threading.Lock()
        self._end = 0
        self._offsets: dict[int, int] = {}
        """By the `id` of each block that is in use."""
        self._free: defaultdict[int, deque[int]] = defaultdict(deque)
        self._emptied: set[int] = set()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Its memory is used again once nothing refers to it."""
        count = math.prod(shape)
        size = max(mmap.PAGESIZE, 1 << (count * dtype.itemsize - 1).bit_length())
        if self._memory is None or (offset := self._reserve(size)) is None:
            return np.empty(shape, dtype)
        block = np.frombuffer(self._memory, dtype, count, offset)
        self._offsets[id(block)] = offset
        weakref.finalize(block, self._release, id(block), self._free[size]).atexit = False
        return block.reshape(shape)

    def copy_frame(self, frame: Frame) -> Frame:
        copies = [self.empty(array.shape, array.dtype) for array in frame.arrays]
        for copy, array in zip(copies, frame.arrays, strict=True):
            np.copyto(copy, array)
        return Frame(*copies)

    def place_of(self, array: Array) -> Place | None:
        """None for an array that is not shared."""
        block = array.base
        if not isinstance(block, np.ndarray) or block.nbytes != array.nbytes or not array.flags.c_contiguous:
            return None
        offset = self._offsets.get(id(block))
        return None if offset is None else Place(offset, array.shape, array.dtype.str)

    def at(self, place: Place, *, writable: bool = False) -> Array:
        assert self._memory is not None
        array: Array = np.ndarray(place.shape, place.dtype, self._memory, place.offset)
        array.flags.writeable = writable  # a worker must not, since the same pixels become evidence
        return array

    def give_back(self, spare_bytes: int = 16_000_000) -> None:
        """Returns free blocks to the system, except for the latest few of each size."""
        with self._lock:
            for size, free in self._free.items():
                for offset in list(free)[: -max(2, spare_bytes // size)]:
                    if self._memory is not None and offset not in self._emptied:
                        self._memory.madvise(mmap.MADV_REMOVE, offset, size)
                        self._emptied.add(offset)

    def _reserve(self, size: int) -> int | None:
        with self._lock:
            if free := self._free[size]:
                self._emptied.discard(offset := free.pop())
                return offset
            if self._end + size > SIZE:
                return None
            self._end += size
            return self._end - size

    def _release(self, block: int, free: deque[int]) -> None:
        """The garbage collector may call this at any point, so it takes no lock."""
        free.append(self._offsets.pop(block))
