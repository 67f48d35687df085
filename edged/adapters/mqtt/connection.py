"""One connection to the broker, on the event loop.

Each gets a new paho client, because paho would send again what it held with its old payload, and a late
verdict must be marked as replayed.
"""

import asyncio
import logging
import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from paho.mqtt import client as paho

from edged.adapters.mqtt.connector import Connected

# Mosquitto drops what a subscriber cannot take at once, so little is in flight.
WINDOW = 20
KEEP_ALIVE_CHECK_S = 0.2
log = logging.getLogger(__name__)

OnAnswer = Callable[[str | None], None]
"""Gets None if the broker has taken the message, or else its reason for refusing."""


class Connection:
    def __init__(self, connected: Connected, on_message: Callable[[paho.MQTTMessage], None]) -> None:
        self.window = min(WINDOW, connected.receive_maximum)
        self.on_room: Callable[[], None] = lambda: None
        self._client = client = connected.client
        self._loop = asyncio.get_running_loop()
        connection: Any = client.socket()
        self._socket, self._descriptor = connection, connection.fileno()
        self._lost: asyncio.Future[None] = self._loop.create_future()
        self._in_flight: dict[int, OnAnswer] = {}
        self._held: deque[tuple[str, str, OnAnswer, bool]] = deque()
        self._asked: dict[int, asyncio.Future[list[Any]]] = {}
        # paho holds locks during its callbacks, so what they bring is handled after it has returned.
        self._received: list[Callable[[], None]] = []
        client.on_message = lambda _c, _d, message: self._received.append(partial(on_message, message))
        client.on_publish = lambda _c, _d, mid, reason, _p: self._received.append(partial(self._on_answer, mid, reason))
        client.on_subscribe = client.on_unsubscribe = self._on_subscription_answer
        client.on_socket_close = lambda *_: self._on_closed()
        self._loop.add_reader(self._descriptor, self._read)
        self._timer = self._loop.call_later(KEEP_ALIVE_CHECK_S, self._keep_alive)

    @property
    def in_flight(self) -> int:
        return len(self._in_flight) + len(self._held)

    @property
    def is_open(self) -> bool:
        return not self._lost.done()

    async def unless_lost(self, work: Awaitable[None]) -> None:
        """Raises ConnectionError, with `work` cancelled, if the connection ends first."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._lost], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise ConnectionError("connection lost")
            task.result()
        finally:
            task.cancel()

    def publish(self, topic: str, payload: str, on_answer: OnAnswer, retain: bool = False) -> None:
        """With QoS 1. Past the window it waits here."""
        if len(self._in_flight) >= self.window:
            self._held.append((topic, payload, on_answer, retain))
        else:
            self._in_flight[self._client.publish(topic, payload, qos=1, retain=retain).mid] = on_answer
            self._write_the_rest()

    def subscribe(self, topics: list[str]) -> asyncio.Future[list[Any]]:
        """Gives the broker's reason code for each."""
        return self._ask(self._client.subscribe([(topic, 1) for topic in topics])[1])

    def unsubscribe(self, topics: list[str]) -> asyncio.Future[list[Any]]:
        return self._ask(self._client.unsubscribe(topics)[1])

    def close(self, *, with_will: bool = False) -> None:
        if self.is_open and not with_will:
            self._client.disconnect()
        self._on_closed()
        self._socket.close()

    def _ask(self, mid: int | None) -> asyncio.Future[list[Any]]:
        answer: asyncio.Future[list[Any]] = self._loop.create_future()
        if mid is not None:
            self._asked[mid] = answer
        self._write_the_rest()
        return answer

    def _tls_has_more(self) -> bool:
        """TLS may hold data that the socket no longer shows."""
        return isinstance(self._socket, ssl.SSLSocket) and self._socket.pending() > 0

    def _read(self) -> None:
        while not self._client.loop_read() and self.is_open and self._tls_has_more():
            pass
        received, self._received = self._received, []
        for handle in received:
            try:
                handle()
            except Exception:
                log.exception("A message from the broker could not be handled")
        while self._held and len(self._in_flight) < self.window:
            self.publish(*self._held.popleft())
        self._write_the_rest()
        self.on_room()

    def _write_the_rest(self) -> None:
        if self.is_open and self._client.want_write():
            self._loop.add_writer(self._descriptor, self._write)

    def _write(self) -> None:
        self._client.loop_write()
        if self.is_open and not self._client.want_write():
            self._loop.remove_writer(self._descriptor)

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(KEEP_ALIVE_CHECK_S, self._keep_alive)
        if self._client.loop_misc():
            self._on_closed()
        self._write_the_rest()

    def _on_answer(self, mid: int, reason: Any) -> None:
        self._in_flight.pop(mid)(str(reason) if reason.is_failure else None)

    def _on_subscription_answer(self, _client: object, _data: object, mid: int, reasons: list[Any], _: object) -> None:
        if (answer := self._asked.pop(mid, None)) and not answer.cancelled():
            answer.set_result(reasons)

    def _on_closed(self) -> None:
        if self.is_open:
            self._timer.cancel()
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._lost.set_result(None)
