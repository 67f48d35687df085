"""The retained topics of a line: each station's state and conditions."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping

from edged.adapters.mqtt.connection import Connection
from edged.adapters.mqtt.publisher import topic_of
from edged.stations.interface import CONDITIONS, Condition, StationState
from edged.verdict import timestamp

# AWS IoT takes 8 topics in a request, and 50 in all.
TOPICS_A_REQUEST, OPEN_REQUESTS, REQUEST_PERIOD_S = 8, 4, 0.05


class Retained:
    def __init__(self, on_change: Callable[[str, str], None]) -> None:
        """`on_change` gets a topic's levels under the line, and its new payload."""
        self.payloads: dict[str, str] = {}
        self._on_change = on_change
        self._raised: dict[str, Mapping[str, Condition]] = {}

    def show(self, state: StationState) -> None:
        before, self._raised[state.name] = self._raised.get(state.name, {}), state.conditions
        for name in {**before, **state.conditions}:
            if before.get(name) != state.conditions.get(name):
                self._set_condition(state.name, name, state.conditions.get(name))
        self._set(f"{state.name}/state", json.dumps(state.fields()))

    def remove(self, station: str) -> None:
        for name in self._raised.pop(station, {}):
            self._set_condition(station, name, None)

    def on_held_by_broker(self, station: str, condition: str, payload: bytes) -> None:
        """An earlier run may have left it raised, perhaps on another PC or for a station that has gone."""
        if b'"active": true' in payload and f"{station}/alarm/{condition}" not in self.payloads:
            self._set_condition(station, condition, None)

    def _set_condition(self, station: str, name: str, raised: Condition | None) -> None:
        fields = {"station": station, "condition": name, "active": raised is not None}
        detail, since = raised or (None, time.time())
        self._set(f"{station}/alarm/{name}", json.dumps({**fields, "detail": detail, "since": timestamp(since)}))

    def _set(self, levels: str, payload: str) -> None:
        if self.payloads.get(levels) != payload:
            self.payloads[levels] = payload
            self._on_change(levels, payload)


async def ask_for_conditions(connection: Connection, line: str, stations: Iterable[str]) -> None:
    """By name, because some brokers give no retained message for a wildcard."""
    topics = [topic_of(line, station, "alarm", name) for station in stations for name in CONDITIONS]
    subscribed: deque[list[str]] = deque()
    for start in range(0, len(topics), TOPICS_A_REQUEST):
        subscribed.append(topics[start : start + TOPICS_A_REQUEST])
        await connection.subscribe(subscribed[-1])
        await asyncio.sleep(REQUEST_PERIOD_S)
        if len(subscribed) == OPEN_REQUESTS:
            await connection.unsubscribe(subscribed.popleft())
    await asyncio.sleep(1)
    for some in subscribed:
        await connection.unsubscribe(some)
