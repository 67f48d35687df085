"""Between the capture process and the daemon: pixels through shared memory, the rest through a socket.

There is one slot. The daemon copies each frame out and answers, and only then is the next one written.
The memory has no name, so a kill of either side leaves nothing behind.
"""

import json
import mmap
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.pictures.frame import Frame
from edged.sources.shot import Shot

Copy = Callable[[Array], Array]


class Channel:
    def __init__(self, socket: int, memory: int) -> None:
        """Takes over both descriptors."""
        self.connection = Connection(socket)
        self._descriptor = memory
        self._memory: mmap.mmap | None = None

    def close(self) -> None:
        self.connection.close()
        os.close(self._descriptor)
        if self._memory is not None:
            self._memory.close()

    def send(self, **message: object) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> dict[str, Any]:
        return dict(json.loads(self.connection.recv_bytes()))

    def send_shot(self, shot: Shot, lost: int) -> None:
        arrays = [] if shot.frame is None else [a for a in (shot.frame.pixels, shot.frame.depth) if a is not None]
        if (size := sum(array.nbytes for array in arrays)) > os.fstat(self._descriptor).st_size:
            os.ftruncate(self._descriptor, size)
        layout, offset = [], 0
        for array in arrays:
            np.ndarray(array.shape, array.dtype, self._mapped(), offset)[:] = array
            layout.append((array.shape, array.dtype.str, offset))
            offset += array.nbytes
        self.send(event="shot", arrays=layout, captured=shot.captured, problem=shot.problem, lost=lost)
        self.receive()

    def copy_frame(self, message: dict[str, Any], copy: Copy) -> Frame | None:
        arrays = [copy(np.ndarray(shape, dtype, self._mapped(), offset)) for shape, dtype, offset in message["arrays"]]
        self.send()
        return Frame(*arrays) if arrays else None

    def _mapped(self) -> mmap.mmap:
        size = os.fstat(self._descriptor).st_size
        if self._memory is None or len(self._memory) < size:
            self._memory = mmap.mmap(self._descriptor, size)
        return self._memory
