"""The order in which messages go to the broker: retained state, live ones, then the backlog, marked as replayed."""

import time
from collections import deque
from collections.abc import Mapping

from paho.mqtt import client as paho

from edged.outputs.outbox import Message, Outbox
from edged.verdict import as_replayed

# Mosquitto drops what a subscriber cannot take at once, so little is in flight, and less of the backlog.
WINDOW, BACKLOG_WINDOW = 20, 10
STALE_S = 1.0
# After a broker's restart its subscribers need a moment to come back too.
BACKLOG_DELAY_S = 1.5
REFUSED_RETRY_S = 30


class Flow:
    """What one connection has in flight, and how far it has got through the backlog."""

    def __init__(self, client: paho.Client, outbox: Outbox, prefix: str) -> None:
        self.client, self._outbox, self._prefix = client, outbox, prefix
        self.in_flight: dict[int, tuple[str, Message | None]] = {}
        self._retained: Mapping[str, str] = {}
        self._backlog: deque[Message] = deque()
        self._old_up_to = outbox.last_id
        self.rewind(BACKLOG_DELAY_S)

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog) or (self._cursor < self._end and time.monotonic() >= self._resume_at)

    def rewind(self, delay: float) -> None:
        """Goes through the outbox again, from its start to its present end."""
        self._cursor, self._end = 0, self._outbox.last_id
        self._resume_at, self._retry_at = time.monotonic() + delay, float("inf")

    def retry_later(self) -> None:
        self._retry_at = min(self._retry_at, time.monotonic() + REFUSED_RETRY_S)

    def retain(self, levels: str, payload: str) -> None:
        self._publish(self._prefix + levels, payload, None)

    def send_live(self, retained: Mapping[str, str], live: deque[Message]) -> None:
        if retained is not self._retained:
            for levels, payload in retained.items():
                if self._retained.get(levels) != payload:
                    self.retain(levels, payload)
            self._retained = retained
        while live and len(self.in_flight) < WINDOW:
            message = live.popleft()
            if message.id > self._old_up_to:  # or else the backlog has it
                stale = self._outbox.now() - message.created > STALE_S
                self._publish(message.topic, as_replayed(message.payload) if stale else message.payload, message)

    def send_backlog(self) -> None:
        if time.monotonic() < self._resume_at:
            return
        if self._cursor >= self._end and time.monotonic() > self._retry_at:
            self.rewind(0)
        if not self._backlog and self._cursor < self._end:
            flying = {message.id for _, message in self.in_flight.values() if message}
            batch = self._outbox.waiting(self._cursor, self._end, 200)
            self._backlog.extend(message for message in batch if message.id not in flying)
            self._cursor = batch[-1].id if batch else self._end
        while self._backlog and len(self.in_flight) < BACKLOG_WINDOW:
            message = self._backlog.popleft()
            self._publish(message.topic, as_replayed(message.payload), message)

    def _publish(self, topic: str, payload: str, message: Message | None) -> None:
        """What is not in the outbox is retained state."""
        self.in_flight[self.client.publish(topic, payload, qos=1, retain=message is None).mid] = topic, message
