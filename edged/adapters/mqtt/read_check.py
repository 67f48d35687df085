"""Finds out whether triggers can be read. Mosquitto grants every subscription, and then withholds the messages.

The only test is to send something to the topic and see whether it comes back.
"""

import asyncio
import contextlib
from functools import partial

from edged.adapters.mqtt.connection import Connection
from edged.adapters.mqtt.publisher import topic_of
from edged.config.schema import LineConfig

PROBE = '{"probe": true}'
ECHO_S = 2.0
# Some brokers hang up on a publish that they do not allow. After this many, no more probes are sent.
MAX_HANG_UPS = 2


def trigger_topics(config: LineConfig) -> list[str]:
    return [topic_of(config.line, name, "trigger") for name, one in config.stations.items() if one.trigger == "mqtt"]


class ReadCheck:
    """For one account at one broker."""

    def __init__(self) -> None:
        self._heard: set[str] = set()
        self._silent: set[str] = set()
        self._unwritable: set[str] = set()
        self._unfinished = 0

    def heard(self, topic: str) -> None:
        self._heard.add(topic)

    async def run(self, connection: Connection, config: LineConfig) -> None:
        """The connection has subscribed. A topic that may not be written is known only by a real trigger."""
        topics = set(trigger_topics(config)) - (self._heard & self._unwritable)
        self._heard -= topics
        self._silent -= topics
        if self._unfinished >= MAX_HANG_UPS:
            self._unwritable |= topics
        else:
            self._unfinished += 1
            for topic in topics:
                connection.publish(topic, PROBE, partial(self._on_answer, topic))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ECHO_S):
                    while topics - self._heard:
                        await asyncio.sleep(0.01)
            self._unfinished = 0
            if config.mqtt.protocol != "5":  # which acknowledges even what it refuses
                self._unwritable |= topics - self._heard
        self._silent |= topics

    def complaint(self, config: LineConfig) -> str | None:
        for topic in trigger_topics(config):
            if topic in self._silent and topic not in self._heard:
                if topic in self._unwritable:
                    return (
                        f"no trigger has come on {topic}, and it cannot be tested: let this account read and write it"
                    )
                return f"the broker withholds triggers: let this account read {topic}"
        return None

    def _on_answer(self, topic: str, refusal: str | None) -> None:
        if refusal:
            self._unwritable.add(topic)
        else:
            self._unwritable.discard(topic)
