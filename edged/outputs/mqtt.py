"""The one owner of the broker connection: it empties the outbox, keeps retained state, and takes requests.

A verdict is written to the socket by the thread that made it, since waking another costs more than the
write. The rest happens on this module's thread. Each connection gets a new client, because paho would
resend what it held with its old payload, and a late verdict must be marked as replayed.
"""

import contextlib
import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from paho.mqtt import client as paho

from edged.lateness import CHECK_EVERY_S, Lateness
from edged.outputs.metrics import Metrics
from edged.outputs.mqtt_client import Connector
from edged.outputs.mqtt_flow import WINDOW, Flow
from edged.outputs.outbox import Message, Outbox

MAX_LIVE = 5000
BACK_OFF_S = (0.1, 2.0)
# Unless a trigger may come, acknowledgements are left this long to gather, and are read together.
GATHER_S = 0.05
HEARD = ("trigger", "command", "alarm/+")
log = logging.getLogger(__name__)


class Incoming(NamedTuple):
    payload: bytes
    retained: bool
    redelivered: bool
    late: float
    """The seconds for which a pause of the broker or the daemon may have held it."""


OnRequest = Callable[[str, str, Incoming], None]
"""With the station, and the rest of the topic: one of HEARD."""


class MqttLink:
    def __init__(
        self, line: str, connector: Connector, outbox: Outbox, metrics: Metrics, on_request: OnRequest
    ) -> None:
        self._outbox, self._metrics, self._on_request = outbox, metrics, on_request
        self.line, self.connector = line, connector
        self.connected = False
        self.refusal: str | None = None
        """What the broker last refused, until it takes that topic again."""
        self.expects_triggers = False
        self.tried = threading.Event()
        self._flow: Flow | None = None
        self._turn = threading.Lock()
        """Held by whoever uses the flow or its client. A station never waits for it."""
        self._live: deque[Message] = deque(maxlen=MAX_LIVE)
        self._lateness = Lateness()
        self._checked_at, self._checking = 0.0, False
        self._overflowed = False
        self._retained: dict[str, str] = {}
        self._leaving, self._stop = threading.Event(), threading.Event()
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Sends what is live, then says `offline`."""
        self._stop.set()
        self._leave()
        if self._thread.is_alive():
            self._thread.join(3)

    def reconnect(self, line: str, connector: Connector) -> None:
        self.line, self.connector = line, connector
        self._leave()

    def is_working(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_behind(self) -> bool:
        return self.connected and len(self._live) > 5 * WINDOW

    def topic(self, *levels: str) -> str:
        return "/".join(("edged", self.line, *levels))

    def send(self, messages: list[Message]) -> None:
        """Messages that are already in the outbox. They go ahead of the backlog."""
        self._overflowed |= len(self._live) + len(messages) > MAX_LIVE
        self._live.extend(messages)
        if not self._turn.acquire(blocking=False):
            return os.eventfd_write(self._wake, 1)
        try:
            if flow := self._flow:
                flow.send_live(self._retained, self._live)
                if len(flow.in_flight) > WINDOW // 2 or flow.client.want_write():
                    os.eventfd_write(self._wake, 1)
        finally:
            self._turn.release()

    def retain(self, levels: str, payload: str, *, unless_set: bool = False) -> None:
        """Keeps the broker's retained message on a topic under this line up to date, across reconnects."""
        self._retained = {levels: payload, **self._retained} if unless_set else {**self._retained, levels: payload}
        os.eventfd_write(self._wake, 1)

    def _leave(self) -> None:
        self._leaving.set()
        os.eventfd_write(self._wake, 1)

    def _run(self) -> None:
        pause = BACK_OFF_S[0]
        while not self._stop.is_set():
            self._leaving.clear()
            started, prefix = time.monotonic(), self.topic("")
            try:
                client = self.connector.connect(f"edged-{self.line}", will=(prefix + "status", "offline"))
                connection: Any = client.socket()
                with contextlib.closing(connection), self._turn:
                    try:
                        self._converse(self._greet(client, prefix))
                    finally:
                        self._flow = None
            except OSError as error:
                log.warning("No broker at %s (%s); verdicts wait in the outbox", self.connector, error)
            except Exception:
                log.exception("The MQTT connection failed")
            self._set_connected(False)
            pause = BACK_OFF_S[0] if time.monotonic() - started > 5 else min(2 * pause, BACK_OFF_S[1])
            self._leaving.wait(pause)

    def _set_connected(self, connected: bool) -> None:
        self.connected = connected
        self._metrics.mqtt_connected.set(connected)
        self.tried.set()

    def _greet(self, client: paho.Client, prefix: str) -> Flow:
        self._live.clear()
        self._overflowed, self.refusal = False, None
        self._flow = flow = Flow(client, self._outbox, prefix)
        client.on_publish = lambda _client, _data, mid, reason, _properties: self._on_answer(flow, mid, reason)
        client.on_subscribe = self._on_subscribed
        client.on_message = self._on_message
        client.on_unsubscribe = self._on_checked
        self._lateness, self._checking = Lateness(), False
        client.subscribe([(f"{prefix}+/{kind}", 1) for kind in HEARD])
        flow.retain("status", "online")
        log.info("Connected to the broker at %s", self.connector)
        self._set_connected(True)
        return flow

    def _converse(self, flow: Flow) -> None:
        while not self._leaving.is_set():
            if self._overflowed:
                self._overflowed = False
                flow.rewind(0)
            self._check_path(flow.client)
            flow.send_live(self._retained, self._live)
            if not self._live:
                flow.send_backlog()
            self._exchange(flow.client, 0 if self.expects_triggers or self._live or flow.has_backlog else GATHER_S)
        leave_by = time.monotonic() + 1.5
        while time.monotonic() < leave_by:
            flow.send_live(self._retained, self._live)
            if not flow.in_flight:
                break
            self._exchange(flow.client, 0)
        self._flow = None  # nothing may follow the last word
        flow.retain("status", "offline")
        while flow.in_flight and time.monotonic() < leave_by + 0.5:
            self._exchange(flow.client, 0)
        flow.client.disconnect()

    def _exchange(self, client: paho.Client, gather: float) -> None:
        connection: Any = client.socket()
        if connection is None:
            raise ConnectionError("connection lost")
        buffered = hasattr(connection, "pending") and connection.pending()
        # By number, since a station whose write fails closes the socket meanwhile.
        reading = [connection.fileno(), self._wake]
        writing = reading[:1] if client.want_write() else []
        idle = CHECK_EVERY_S / 2 if self.expects_triggers else 0.1
        with self._turn_given_up():
            if gather and not buffered and not select.select(reading, [], [], 0)[0]:
                select.select([self._wake], writing, [], gather)
            readable, writable, _ = select.select(reading, writing, [], 0 if buffered else idle)
        if self._wake in readable:
            os.eventfd_read(self._wake)
        failed = (buffered or reading[0] in readable) and client.loop_read()
        if failed or (writable and client.loop_write()) or client.loop_misc():
            raise ConnectionError("connection lost")

    @contextlib.contextmanager
    def _turn_given_up(self) -> Iterator[None]:
        """This module's thread has the turn whenever it is not waiting."""
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()

    def _check_path(self, client: paho.Client) -> None:
        """Every broker answers an UNSUBSCRIBE, whatever its ACL, and paho has no public way to ping."""
        if self.expects_triggers and not self._checking and time.monotonic() - self._checked_at >= CHECK_EVERY_S:
            self._checked_at, self._checking = time.monotonic(), True
            client.unsubscribe(self.topic("check"))

    def _on_checked(self, *_answer: object) -> None:
        self._lateness.passed(self._checked_at)
        self._checking = False

    def _on_answer(self, flow: Flow, mid: int, reason: Any) -> None:
        topic, message = flow.in_flight.pop(mid)
        if reason.is_failure:
            self._refused(f"{topic}: {reason}")
            flow.retry_later()
            return
        if message:
            self._outbox.delivered(message)
        if self.refusal and self.refusal.startswith(f"{topic}: "):
            self.refusal = None

    def _on_subscribed(
        self, _client: paho.Client, _data: object, _mid: int, reasons: list[Any], _properties: object
    ) -> None:
        for kind, reason in zip(HEARD, reasons, strict=False):
            if reason.is_failure and not kind.startswith("alarm"):
                self._refused(f"the subscription to {kind}s: {reason}")

    def _refused(self, what: str) -> None:
        log.error("The broker refuses %s. Check its ACL", what)
        self._metrics.mqtt_refused.inc()
        self.refusal = what

    def _on_message(self, _client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        try:
            _, _, station, kind = message.topic.split("/", 3)
            request = Incoming(bytes(message.payload), message.retain, bool(message.dup), self._lateness.seconds())
            self._on_request(station, kind, request)
        except Exception:
            log.exception("A request could not be handled")
