"""Between the capture process and the daemon: pixels through shared memory, the rest through a socket.

A shot takes three messages:

1. The capture process describes the shot.
2. The daemon answers with places for its pixels, once it is ready for them. So shots never pile up.
3. The capture process says that it has written them. The model's worker reads them from that same place.

The answer also has a place for the next picture. A reader that decodes into it leaves nothing to copy in step 3.
"""

import json
from multiprocessing import BufferTooShort
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.pictures.frame import Frame
from edged.pictures.shared import Place, SharedPixels
from edged.sources.shot import Allocator, CameraError, Shot

INCOMPLETE = "its capture process failed in the middle of a frame"


class Channel:
    def __init__(self, socket: int, shared: SharedPixels) -> None:
        """Takes over the socket's descriptor."""
        self.connection, self._shared = Connection(socket), shared
        self._next: Array | None = None
        """Where the next picture goes, if it has the layout of the last one. Both ends know it.

        The daemon holds it until the capture process is dead, or a slow one could write over another camera's frame.
        """
        self._latest: list[Array] = []
        """The daemon holds its latest frame. The capture process writes it, and then compares the next one with it."""

    def close(self) -> None:
        self.connection.close()

    def send(self, **message: object) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> dict[str, Any]:
        return dict(json.loads(self.connection.recv_bytes()))

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """For the capture process. It gives the same array again until a frame has been sent."""
        return self._next_or_new(np.empty, shape, dtype)

    def send_shot(self, shot: Shot, lost: int) -> None:
        arrays = shot.frame.arrays if shot.frame else []
        layouts = [(array.shape, array.dtype.str) for array in arrays]
        self.send(event="shot", arrays=layouts, captured=shot.captured, problem=shot.problem, lost=lost)
        answer = self.receive()
        for array, place in zip(arrays, answer["places"], strict=True):
            if place is None:
                self.connection.send_bytes(array.tobytes())
            elif array is not self._next:
                np.copyto(self._shared.at(Place(*place), writable=True), array)
        self.send(event="written")
        self._next = self._shared.at(Place(*answer["next"]), writable=True) if answer["next"] else None

    def receive_frame(self, message: dict[str, Any]) -> Frame | None:
        """For the event `shot`. If it raises, the capture process must be killed."""
        arrays = self._room_for([(tuple(shape), np.dtype(dtype)) for shape, dtype in message["arrays"]])
        places = [self._shared.place_of(array) for array in arrays]
        self.send(places=places, next=None if self._next is None else self._shared.place_of(self._next))
        for array, place in zip(arrays, places, strict=True):
            if place is None:
                self._receive_into(array)
        if self.receive()["event"] != "written":
            raise CameraError(INCOMPLETE)
        return Frame(*arrays) if arrays else None

    def _room_for(self, layouts: list[tuple[tuple[int, ...], np.dtype]]) -> list[Array]:
        """For a frame's picture and any depth. It also sets room aside for the next picture."""
        if not layouts:
            return []
        picture_layout, *other_layouts = layouts
        picture = self._next_or_new(self._shared.empty, *picture_layout)
        others = [self._shared.empty(*layout) for layout in other_layouts]
        self._latest = [picture, *others]
        self._next = self._shared.empty(*picture_layout)
        return self._latest

    def _next_or_new(self, allocate: Allocator, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        if self._next is not None and (self._next.shape, self._next.dtype) == (shape, dtype):
            return self._next
        return allocate(shape, dtype)

    def _receive_into(self, array: Array) -> None:
        try:
            length = self.connection.recv_bytes_into(array.data.cast("B"))
        except BufferTooShort:
            raise CameraError(INCOMPLETE) from None
        if length != array.nbytes:
            raise CameraError(INCOMPLETE)
