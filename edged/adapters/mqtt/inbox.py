"""Answers what arrives on a station's `trigger` and `command` topics."""

import contextlib
import logging
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from edged.adapters.adapter import LineAccess
from edged.adapters.mqtt.read_check import PROBE
from edged.adapters.mqtt.recent_ids import RecentIds
from edged.adapters.mqtt.requests import Addressed, Command, TriggerRequest, parse
from edged.config.schema import LineConfig
from edged.errors import BadInput

log = logging.getLogger(__name__)


class Inbox:
    def __init__(self, line: LineAccess, reply: Callable[[str, dict[str, object]], None]) -> None:
        """`reply` sends a station's answer to a command."""
        self._line, self._reply = line, reply
        self._recent: dict[str, RecentIds] = {}

    async def apply(self, config: LineConfig) -> None:
        for name, station in config.stations.items():
            if station.trigger == "mqtt" and name not in self._recent:
                recent = RecentIds(name, self._line.journal)
                await recent.load()
                self._recent[name] = recent

    def on_trigger(self, name: str, message: MQTTMessage, late: float) -> None:
        """A pause of the broker or the daemon may have held it for `late` seconds."""

        def ignore(outcome: str, why: object) -> None:
            self._line.metrics.triggers.labels(name, outcome).inc()
            log.warning("%s: ignoring a %s trigger: %s", name, outcome, why)

        station = self._line.stations[name]
        if message.payload == PROBE.encode():
            return None
        if station.config.trigger != "mqtt":
            log.warning('%s: ignoring a trigger, because the station does not have trigger = "mqtt"', name)
            return None
        if message.retain:
            return ignore("retained", "its part has long gone; publish triggers without the retain flag")
        try:
            part_id = str(parse(TriggerRequest, bytes(message.payload)).part_id)
        except BadInput as error:
            station.note_unjudged_part(late)
            return ignore("malformed", f'{error}; send {{"part_id": "A17"}}')
        if self._recent[name].is_repeat(part_id, station.config.repeat_window_s, redelivered=bool(message.dup)):
            return ignore("repeated", f"{part_id!r} has come already")
        self._recent[name].add(part_id, station.config.repeat_window_s)
        station.trigger(part_id, late=late)
        return None

    def on_command(self, name: str, message: MQTTMessage) -> None:
        if not (payload := bytes(message.payload)):  # someone is clearing a retained command
            return None
        request_id = None
        with contextlib.suppress(BadInput):
            request_id = parse(Addressed, payload).id

        def reply(error: str | None) -> None:
            self._reply(name, {"id": request_id, **({"ok": False, "error": error} if error else {"ok": True})})

        if message.retain:
            return reply("a retained command is not run, since it would undo later ones at each reconnect")
        try:
            self._line.stations[name].change_over(parse(Command, payload).recipe, reply)
        except BadInput as error:
            reply(f'{error}; send {{"id": "7", "recipe": "NAME"}}')
