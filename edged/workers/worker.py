"""The daemon's end of one worker process."""

import asyncio
import math
import pickle
import socket
import subprocess
from collections import deque
from collections.abc import Callable
from typing import Protocol

from edged.background import in_thread
from edged.children import kill_child, start_child
from edged.errors import BadInput, EdgedError
from edged.pictures.frame import Frame
from edged.pictures.shared import SharedPixels
from edged.workers.messages import LENGTH, ModelOrder, Result, encode, pack

# Loading counts as hung after this long, and as long again for each 100 MB of the model.
LOAD_S = 20
READ_BYTES = 1 << 16


class Job(Protocol):
    """One frame for a model."""

    @property
    def frame(self) -> Frame: ...

    @property
    def sender(self) -> object:
        """The jobs of one sender are done in order."""

    @property
    def due(self) -> float:
        """When its result is needed, on the monotonic clock; infinite if it can wait."""

    @property
    def is_wanted(self) -> bool: ...

    def start(self, at: float) -> None:
        """The worker came to it at this time."""

    def finish(self, result: Result | None) -> None:
        """None if it was no longer wanted."""


class Worker(asyncio.BufferedProtocol):
    def __init__(
        self,
        shared: SharedPixels,
        on_results: Callable[[Worker, list[Result]], None],
        on_death: Callable[[Worker], None],
    ) -> None:
        self.jobs: deque[Job] = deque()
        """What it has been sent. It is working on the first."""
        self._shared, self._on_results, self._on_death = shared, on_results, on_death
        self._loaded: asyncio.Future[float | str] = asyncio.get_running_loop().create_future()
        self._process: subprocess.Popen[bytes] | None = None
        self._transport: asyncio.Transport | None = None
        self._chunk, self._received = memoryview(bytearray(READ_BYTES)), bytearray()

    async def start(self, order: ModelOrder, file: bytes) -> float:
        """Returns the seconds of the model's quickest probe. Raises EdgedError, with the process gone."""
        timeout = LOAD_S * (1 + len(file) / 1e8)
        try:
            async with asyncio.timeout(timeout):
                await self._launch(order, file)
                if isinstance(answer := await self._loaded, str):
                    raise BadInput(answer)
                return answer
        except BaseException as error:
            self.kill()
            if isinstance(error, OSError):
                raise EdgedError(f"its worker process did not start: {str(error) or 'it hangs'}") from None
            raise

    def send(self, job: Job) -> None:
        assert self._transport
        self.jobs.append(job)
        if job.due < math.inf:
            self._transport.resume_reading()
        self._transport.write(encode(pack(job.frame, self._shared)))

    def let_results_gather(self, seconds: float) -> None:
        """Several results cost the daemon little more than one, since the model has emptied the caches."""
        if self._transport and self._transport.is_reading():
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(seconds, self._transport.resume_reading)

    def kill(self) -> None:
        """Nothing more is heard of it."""
        transport, process, self._transport, self._process = self._transport, self._process, None, None
        if transport:
            transport.abort()
        if process:
            in_thread(kill_child, process)

    async def _launch(self, order: ModelOrder, file: bytes) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = await in_thread(
                start_child, "edged.workers.process", theirs.fileno(), self._shared.descriptor
            )
            connection = ours.dup()
        loop = asyncio.get_running_loop()
        connection.setblocking(False)
        try:
            # Not through the transport, which would copy a large model again and again while parts wait.
            await loop.sock_sendall(connection, encode(order))
            await loop.sock_sendall(connection, file)
        except BaseException:
            connection.close()
            raise
        self._transport, _ = await loop.create_connection(lambda: self, sock=connection)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._chunk

    def buffer_updated(self, nbytes: int) -> None:
        received, results = self._received, []
        received += self._chunk[:nbytes]
        while len(received) >= LENGTH.size and len(received) >= (end := LENGTH.size + LENGTH.unpack_from(received)[0]):
            message = pickle.loads(received[LENGTH.size : end])
            del received[:end]
            if not self._loaded.done():
                self._loaded.set_result(message)
            else:
                results.append(message)
        if results and self._transport:
            self._on_results(self, results)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._transport is None:
            return
        if self._loaded.done():
            self._on_death(self)
        else:
            self._loaded.set_exception(ConnectionError("it died, perhaps for lack of memory"))
