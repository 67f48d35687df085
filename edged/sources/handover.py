"""Between the capture process and the daemon: pixels through shared memory, the rest through a socket.

For each shot the capture process asks for room. It writes the pixels there, and the model's worker reads them there.
The daemon answers only when it is ready for another shot, so shots never pile up.
"""

import json
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.pictures.frame import Frame
from edged.pictures.shared import Place, SharedPixels
from edged.sources.shot import Shot


class Channel:
    def __init__(self, socket: int, shared: SharedPixels) -> None:
        """Takes over the socket's descriptor."""
        self.connection, self._shared = Connection(socket), shared
        self._room: list[Array] = []
        """Held until the capture process has filled it or is dead, so that it cannot write over another frame."""

    def close(self) -> None:
        self.connection.close()

    def send(self, **message: object) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> dict[str, Any]:
        return dict(json.loads(self.connection.recv_bytes()))

    def send_shot(self, shot: Shot, lost: int) -> None:
        arrays = shot.frame.arrays if shot.frame else []
        self.send(event="room wanted", arrays=[(array.shape, array.dtype.str) for array in arrays])
        not_shared = []
        for array, place in zip(arrays, self.receive()["places"], strict=True):
            if place:
                np.copyto(self._shared.at(Place(*place), writable=True), array)
            else:
                not_shared.append(array)
        self.send(event="shot", captured=shot.captured, problem=shot.problem, lost=lost)
        for array in not_shared:
            self.connection.send_bytes(array.tobytes())

    def give_room(self, message: dict[str, Any]) -> None:
        self._room = [self._shared.empty(shape, np.dtype(dtype)) for shape, dtype in message["arrays"]]
        self.send(places=[self._shared.place_of(array) for array in self._room])

    def take_frame(self) -> Frame | None:
        """After the event `shot`."""
        arrays, self._room = self._room, []
        for array in arrays:
            if self._shared.place_of(array) is None:
                self.connection.recv_bytes_into(array.data.cast("B"))
        return Frame(*arrays) if arrays else None
