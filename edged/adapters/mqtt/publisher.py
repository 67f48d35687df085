"""The order in which messages go to the broker: retained state, live ones, then the backlog, marked as replayed."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from functools import partial

from edged.adapters.mqtt.connection import Connection
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor

# The journal's consumers. Alarms have their own, so that a broker which refuses them gets no verdict twice.
MESSAGES, ALARMS = "mqtt", "mqtt alarms"
MAX_LIVE = 5000
STALE_S = 1.0
# After a broker's restart its subscribers need a moment to come back too.
BACKLOG_DELAY_S, BACKLOG_POLL_S = 1.5, 0.25
REFUSED_RETRY_S = 30


def topic_of(line: str, *levels: str) -> str:
    return "/".join(("edged", line, *levels))


class Publisher:
    """For one connection."""

    def __init__(
        self, connection: Connection, now: Callable[[], float], on_answer: Callable[[str, str | None], None]
    ) -> None:
        """`now` is the journal's clock. `on_answer` gets each topic, with the broker's reason if it refused."""
        self._connection, self._now, self._on_answer = connection, now, on_answer
        self._retained: dict[str, str] = {}
        self.live: deque[tuple[Cursor, Entry]] = deque()
        self._backlog: deque[tuple[Cursor, Entry]] = deque()
        self._backlog_sent = asyncio.Event()
        self._unanswered: set[tuple[Cursor, int]] = set()
        self._refused: set[Cursor] = set()
        connection.on_room = self._send

    def retain(self, topic: str, payload: str) -> None:
        self._retained[topic] = payload
        self._send()

    def send(self, cursor: Cursor, entry: Entry) -> None:
        """An entry that the cursor has handed over."""
        if len(self.live) >= MAX_LIVE:
            cursor.put_back(entry.id)
        else:
            self._unanswered.add((cursor, entry.id))
            self.live.append((cursor, entry))
            self._send()

    async def send_backlog(self, cursor: Cursor) -> None:
        """Until it is cancelled."""
        cursor.rewind()
        await asyncio.sleep(BACKLOG_DELAY_S)
        while True:
            self._refused.discard(cursor)
            while cursor.has_backlog and (entries := await cursor.backlog()):
                self._unanswered.update((cursor, entry.id) for entry in entries)
                self._backlog.extend((cursor, entry) for entry in entries)
                self._backlog_sent.clear()
                self._send()
                await self._backlog_sent.wait()
            cursor.rewind()
            await asyncio.sleep(BACKLOG_POLL_S)
            if cursor in self._refused:
                await asyncio.sleep(REFUSED_RETRY_S)

    async def finish(self) -> None:
        """Returns once the broker has answered all but the backlog."""
        self._backlog.clear()
        while self._connection.in_flight:
            await asyncio.sleep(0.005)

    def close(self) -> None:
        for cursor, entry in self._unanswered:
            cursor.put_back(entry)

    def _send(self) -> None:
        connection = self._connection
        while connection.is_open and connection.in_flight < connection.window:
            if self._retained:
                topic = next(iter(self._retained))
                connection.publish(topic, self._retained.pop(topic), partial(self._on_answer, topic), retain=True)
            elif self.live:
                cursor, entry = self.live.popleft()
                self._publish(cursor, entry, late=self._now() - entry.created > STALE_S)
            elif self._backlog and connection.in_flight < connection.window / 2:  # the rest is for what is live
                self._publish(*self._backlog.popleft(), late=True)
            else:
                break
        if not self._backlog:
            self._backlog_sent.set()

    def _publish(self, cursor: Cursor, entry: Entry, *, late: bool) -> None:
        topic = topic_of(entry.line, entry.station, "alarm" if cursor.name == ALARMS else entry.kind)
        payload = entry.payload
        if late and entry.kind != "reply":
            payload = json.dumps(json.loads(payload) | {"replayed": True})
        self._connection.publish(topic, payload, partial(self._on_entry_answer, cursor, entry.id, topic))

    def _on_entry_answer(self, cursor: Cursor, entry: int, topic: str, refusal: str | None) -> None:
        self._unanswered.discard((cursor, entry))
        if refusal:
            self._refused.add(cursor)
            cursor.put_back(entry)
        else:
            cursor.take(entry)
        self._on_answer(topic, refusal)
