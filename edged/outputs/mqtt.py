"""The one owner of the broker connection: it empties the outbox, keeps retained state, and takes requests.

Everything that touches paho happens on one thread. Each connection gets a new client, because paho
would resend what it held with its old payload, and a late verdict must be marked as replayed.
"""

import contextlib
import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt import client as paho

from edged.outputs.metrics import Metrics
from edged.outputs.mqtt_client import Connector
from edged.outputs.mqtt_flow import WINDOW, Flow
from edged.outputs.outbox import Message, Outbox

MAX_LIVE = 5000
BACK_OFF_S = (0.1, 2.0)
log = logging.getLogger(__name__)

OnRequest = Callable[[str, str, bytes, bool], None]
"""Station, `trigger` or `command`, payload, and whether the broker had retained it."""


class MqttLink:
    def __init__(
        self, line: str, connector: Connector, outbox: Outbox, metrics: Metrics, on_request: OnRequest
    ) -> None:
        self._outbox, self._metrics, self._on_request = outbox, metrics, on_request
        self.line, self.connector = line, connector
        self.connected = False
        self.refusal: str | None = None
        """What the broker last refused, until it takes that topic again."""
        self.tried = threading.Event()
        self._live: deque[Message] = deque(maxlen=MAX_LIVE)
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
        os.eventfd_write(self._wake, 1)

    def retain(self, levels: str, payload: str) -> None:
        """Keeps the broker's retained message on a topic under this line up to date, across reconnects."""
        self._retained = {**self._retained, levels: payload}
        os.eventfd_write(self._wake, 1)

    def _leave(self) -> None:
        self._leaving.set()
        os.eventfd_write(self._wake, 1)

    def _run(self) -> None:
        pause = BACK_OFF_S[0]
        while not self._stop.is_set():
            self._leaving.clear()
            started, status = time.monotonic(), self.topic("status")
            try:
                client = self.connector.connect(f"edged-{self.line}", will=(status, "offline"))
                connection: Any = client.socket()
                with contextlib.closing(connection):
                    self._converse(client, status)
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

    def _converse(self, client: paho.Client, status: str) -> None:
        self._live.clear()
        self._overflowed, self.refusal = False, None
        flow = Flow(client, self._outbox)
        client.on_publish = lambda _client, _data, mid, reason, _properties: self._on_answer(flow, mid, reason)
        client.on_subscribe = self._on_subscribed
        client.on_message = self._on_message
        client.subscribe([(self.topic("+", kind), 1) for kind in ("trigger", "command")])
        flow.publish(status, "online", retain=True)
        log.info("Connected to the broker at %s", self.connector)
        self._set_connected(True)
        prefix = self.topic("")
        sent: dict[str, str] = {}
        leave_by = None
        while True:
            if (retained := self._retained) is not sent:
                for levels, payload in retained.items():
                    if sent.get(levels) != payload:
                        flow.publish(prefix + levels, payload, retain=True)
                sent = retained
            if self._overflowed:
                self._overflowed = False
                flow.rewind(0)
            flow.pump(self._live, with_backlog=leave_by is None)
            if self._leaving.is_set() and leave_by is None:
                leave_by = time.monotonic() + 1.5
            if leave_by and (time.monotonic() > leave_by or not (self._live or flow.in_flight)):
                break
            self._exchange(client)
        flow.publish(status, "offline", retain=True)
        while flow.in_flight and time.monotonic() < leave_by + 0.5:
            self._exchange(client)
        client.disconnect()

    def _exchange(self, client: paho.Client) -> None:
        connection: Any = client.socket()
        if connection is None:
            raise ConnectionError("connection lost")
        buffered = hasattr(connection, "pending") and connection.pending()
        writing = [connection] if client.want_write() else []
        readable, writable, _ = select.select([connection, self._wake], writing, [], 0 if buffered else 0.1)
        if self._wake in readable:
            os.eventfd_read(self._wake)
        failed = (buffered or connection in readable) and client.loop_read()
        if failed or (writable and client.loop_write()) or client.loop_misc():
            raise ConnectionError("connection lost")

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
        for reason in reasons:
            if reason.is_failure:
                self._refused(f"the subscription to triggers and commands: {reason}")

    def _refused(self, what: str) -> None:
        log.error("The broker refuses %s. Check its ACL", what)
        self._metrics.mqtt_refused.inc()
        self.refusal = what

    def _on_message(self, _client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        try:
            station, kind = message.topic.split("/")[-2:]
            self._on_request(station, kind, bytes(message.payload), message.retain)
        except Exception:
            log.exception("A request could not be handled")
