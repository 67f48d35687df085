"""The one owner of the broker connection."""

import asyncio
import contextlib
import json
import logging
import math
import time

from paho.mqtt.client import MQTTMessage

from edged.adapters.adapter import Adapter, LineAccess
from edged.adapters.lateness import CHECK_EVERY_S, Lateness
from edged.adapters.mqtt.connection import WINDOW, Connection
from edged.adapters.mqtt.connector import Connector
from edged.adapters.mqtt.inbox import Inbox
from edged.adapters.mqtt.publisher import ALARMS, MESSAGES, Publisher, topic_of
from edged.adapters.mqtt.read_check import ReadCheck, trigger_topics
from edged.adapters.mqtt.retained import Retained, ask_for_conditions
from edged.background import in_thread
from edged.config.schema import LineConfig
from edged.stations.interface import StationState
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor
from edged.verdict import Verdict

# How long the start waits to learn whether the broker is there. It goes on without.
FIRST_TRY_S = 3.0
BACK_OFF_S = (0.1, 2.0)
LEAVE_S = 1.5
# This many connections in a row, each ended by the broker within this time, point at a second daemon.
SHORT_CONNECTIONS, SHORT_S = 3, 8.0
SUBSCRIBED = ("trigger", "command", "alarm/+")
log = logging.getLogger(__name__)


class MqttAdapter(Adapter):
    def __init__(self, line: LineAccess) -> None:
        super().__init__(line)
        self._messages, self._alarms = line.journal.cursor(MESSAGES), line.journal.cursor(ALARMS)
        self._inbox, self._retained = Inbox(line, self._reply), Retained(self._retain)
        self._config, self._connector = line.config, Connector(line.config.mqtt)
        self._publisher: Publisher | None = None
        self._connected_as, self._connected_at = "", math.inf
        self._lateness, self._read_check = Lateness(), ReadCheck()
        self._refusals: dict[str, str] = {}
        """By topic, until the broker takes that topic again."""
        self._short_connections = 0
        self._tried, self._leaving, self._reloaded = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._stopping = False
        self._task: asyncio.Task[None] | None = None
        line.metrics.outbox_messages.set_function(self._count_waiting)
        line.metrics.mqtt_connected.set_function(lambda: self._publisher is not None)

    async def apply(self, config: LineConfig) -> None:
        connector = await in_thread(Connector, config.mqtt)
        await self._inbox.apply(config)
        if (config.line, connector.settings) != (self._config.line, self._connector.settings):
            self._read_check = ReadCheck()
            self._leaving.set()
        self._config, self._connector = config, connector
        self._reloaded.set()

    async def start(self) -> None:
        self._task = self.line.start_task(self._run())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), FIRST_TRY_S)

    async def stop(self) -> None:
        """Sends what is live, then says `offline`."""
        self._stopping = True
        self._leaving.set()
        if self._task:
            await asyncio.wait([self._task], timeout=2 * LEAVE_S if self._publisher else 0)
            self._task.cancel()

    def cursors_for(self, verdict: Verdict) -> list[Cursor]:
        return [self._messages] if verdict.finding.verdict == "pass" else [self._messages, self._alarms]

    def on_verdict(self, verdict: Verdict, entry: Entry, cursors: list[Cursor]) -> None:
        for cursor in cursors:
            self._send(cursor, entry)

    def on_state(self, state: StationState) -> None:
        self._retained.show(state)

    def on_removed(self, station: str) -> None:
        self._retained.remove(station)

    def is_behind(self) -> bool:
        """Verdicts that queue up go stale."""
        publisher = self._publisher
        return publisher is not None and len(publisher.live) > 5 * WINDOW

    def complaints(self) -> dict[str, str | None]:
        if time.monotonic() - self._connected_at > SHORT_S:
            self._short_connections = 0
        if self._short_connections >= SHORT_CONNECTIONS:
            cause = f'another edged probably has line = "{self._config.line}": give each its own'
            return {"mqtt_refused": f"the broker hangs up again and again; {cause}"}
        return {"mqtt_refused": next(iter(self._refusals.values()), None) or self._read_check.complaint(self._config)}

    def summary(self) -> dict[str, object]:
        return {"mqtt_connected": self._publisher is not None, "outbox": self._count_waiting()}

    def _count_waiting(self) -> int:
        return len(self._messages) + len(self._alarms)

    def _send(self, cursor: Cursor, entry: Entry) -> None:
        if self._publisher:
            self._publisher.send(cursor, entry)
        else:
            cursor.put_back(entry.id)

    def _reply(self, station: str, fields: dict[str, object]) -> None:
        content = self._config.line, station, "reply", json.dumps(fields)
        self.line.journal.append(content, [self._messages], {}, lambda entry: self._send(self._messages, entry))

    def _retain(self, levels: str, payload: str) -> None:
        if self._publisher:
            self._publisher.retain(topic_of(self._connected_as, levels), payload)

    async def _run(self) -> None:
        pause = BACK_OFF_S[0]
        while not self._stopping:
            self._leaving.clear()
            started, line = time.monotonic(), self._config.line
            try:
                connected = await in_thread(
                    self._connector.connect, f"edged-{line}", (topic_of(line, "status"), "offline")
                )
            except OSError as error:
                log.warning("No broker at %s (%s); verdicts wait in the outbox", self._connector, error)
                self._short_connections = 0
            else:
                # A broker that was slow to answer may have triggers from before, which it now passes on.
                self._lateness = Lateness(since=started)
                await self._stay_connected(Connection(connected, self._on_message), line)
            self._tried.set()
            pause = BACK_OFF_S[0] if time.monotonic() - started > 5 else min(2 * pause, BACK_OFF_S[1])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._leaving.wait(), pause)

    async def _stay_connected(self, connection: Connection, line: str) -> None:
        log.info("Connected to the broker at %s", self._connector)
        self._publisher = publisher = Publisher(connection, self.line.journal.now, self._on_answer)
        self._connected_as, self._connected_at = line, time.monotonic()
        self._refusals = {}
        said_goodbye = False
        try:
            await connection.unless_lost(self._use_connection(connection, publisher, line))
            said_goodbye = True
        except OSError:
            log.warning("The connection to the broker at %s is lost; verdicts wait in the outbox", self._connector)
            self._short_connections += 1
        except Exception:
            log.exception("The MQTT connection failed")
        finally:
            self._publisher, self._connected_at = None, math.inf
            publisher.close()
            connection.close(with_will=not said_goodbye)

    async def _use_connection(self, connection: Connection, publisher: Publisher, line: str) -> None:
        subscribed = connection.subscribe([topic_of(line, "+", kind) for kind in SUBSCRIBED])
        for levels, payload in {"status": "online", **self._retained.payloads}.items():
            self._retain(levels, payload)
        for kind, reason in zip(("trigger", "command"), await subscribed, strict=False):
            self._on_answer(f"the subscription to {kind}s", str(reason) if reason.is_failure else None)
        self._tried.set()
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(publisher.send_backlog(self._messages)),
                group.create_task(publisher.send_backlog(self._alarms)),
                group.create_task(self._check_path(connection, line)),
                group.create_task(self._check_topics(connection)),
            ]
            await self._leaving.wait()
            for task in tasks:
                task.cancel()
        async with asyncio.timeout(LEAVE_S):
            await publisher.finish()
            self._publisher = None  # nothing may follow the last word
            publisher.retain(topic_of(line, "status"), "offline")
            await publisher.finish()

    async def _check_path(self, connection: Connection, line: str) -> None:
        """Every broker answers an UNSUBSCRIBE, whatever its ACL, and paho has no public way to ping."""
        while True:
            sent = time.monotonic()
            if trigger_topics(self._config):
                await connection.unsubscribe([topic_of(line, "check")])
                self._lateness.passed(sent)
            await asyncio.sleep(sent + CHECK_EVERY_S - time.monotonic())

    async def _check_topics(self, connection: Connection) -> None:
        """On connecting, and after each reload."""
        while True:
            self._reloaded.clear()
            await self._read_check.run(connection, self._config)
            await ask_for_conditions(connection, self._config.line, self._config.stations)
            await self._reloaded.wait()

    def _on_answer(self, topic: str, refusal: str | None) -> None:
        if refusal:
            log.error("The broker refuses %s: %s. Check its ACL", topic, refusal)
            self.line.metrics.mqtt_refused.inc()
            self._refusals[topic] = f"{topic}: {refusal}"
        else:
            self._refusals.pop(topic, None)

    def _on_message(self, message: MQTTMessage) -> None:
        _, _, station, kind = message.topic.split("/", 3)
        if kind.startswith("alarm/"):
            if message.retain:
                self._retained.on_held_by_broker(station, kind.removeprefix("alarm/"), bytes(message.payload))
        elif station not in self.line.stations:
            log.warning("Ignoring a %s for the unknown station %r", kind, station[:64])
        elif kind == "trigger":
            self._read_check.heard(message.topic)
            self._inbox.on_trigger(station, message, self._lateness.seconds())
        else:
            self._inbox.on_command(station, message)
