"""Between the capture process and the daemon: pixels through shared memory, the rest through a socket.

A shot takes three messages:

1. The capture process describes the shot.
2. The daemon answers with places for its pixels, once it is ready for them. So shots never pile up.
3. The capture process says that it has written them. The model's worker reads them from that same place.
"""

import json
from multiprocessing import BufferTooShort
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.pictures.frame import Frame
from edged.pictures.shared import Place, SharedPixels
from edged.sources.shot import CameraError, Shot

INCOMPLETE = "its capture process failed in the middle of a frame"


class Channel:
    def __init__(self, socket: int, shared: SharedPixels) -> None:
        """Takes over the socket's descriptor."""
        self.connection, self._shared = Connection(socket), shared
        self._being_written: list[Array] = []
        """Held until the capture process is done or dead, or a slow one could write over a later frame."""

    def close(self) -> None:
        self.connection.close()

    def send(self, **message: object) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> dict[str, Any]:
        return dict(json.loads(self.connection.recv_bytes()))

    def send_shot(self, shot: Shot, lost: int) -> None:
        arrays = shot.frame.arrays if shot.frame else []
        layouts = [(array.shape, array.dtype.str) for array in arrays]
        self.send(event="shot", arrays=layouts, captured=shot.captured, problem=shot.problem, lost=lost)
        for array, place in zip(arrays, self.receive()["places"], strict=True):
            if place:
                np.copyto(self._shared.at(Place(*place), writable=True), array)
            else:
                self.connection.send_bytes(array.tobytes())
        self.send(event="written")

    def receive_frame(self, message: dict[str, Any]) -> Frame | None:
        """For the event `shot`. If it raises, the capture process must be killed."""
        self._being_written = [self._shared.empty(shape, np.dtype(dtype)) for shape, dtype in message["arrays"]]
        places = [self._shared.place_of(array) for array in self._being_written]
        self.send(places=places)
        for array, place in zip(self._being_written, places, strict=True):
            if place is None:
                self._receive_into(array)
        if self.receive()["event"] != "written":
            raise CameraError(INCOMPLETE)
        arrays, self._being_written = self._being_written, []
        return Frame(*arrays) if arrays else None

    def _receive_into(self, array: Array) -> None:
        try:
            length = self.connection.recv_bytes_into(array.data.cast("B"))
        except BufferTooShort:
            raise CameraError(INCOMPLETE) from None
        if length != array.nbytes:
            raise CameraError(INCOMPLETE)
