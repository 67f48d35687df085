"""Answers what arrives on a station's `trigger` and `command` topics."""

import contextlib
import json
import logging

from edged.errors import BadInput
from edged.outputs.mqtt import Incoming
from edged.stations.requests import Addressed, Command, TriggerRequest, parse
from edged.stations.station import Station

log = logging.getLogger(__name__)


def on_trigger(station: Station, request: Incoming) -> None:
    def ignore(outcome: str, why: object) -> None:
        station.outputs.metrics.triggers.labels(station.name, outcome).inc()
        log.warning("%s: ignoring a %s trigger: %s", station.name, outcome, why)

    if station.config.trigger != "mqtt":
        log.warning('%s: ignoring a trigger, because the station does not have trigger = "mqtt"', station.name)
        return None
    if request.retained:
        return ignore("retained", "its part has long gone; publish triggers without the retain flag")
    try:
        part_id = str(parse(TriggerRequest, request.payload).part_id)
    except BadInput as error:
        station.note_unjudged_part()
        return ignore("malformed", f'{error}; send {{"part_id": "A17"}}')
    if station.book.is_repeat(part_id, redelivered=request.redelivered):
        return ignore("repeated", f"{part_id!r} has come already")
    return station.trigger(part_id, late=request.late)


def on_command(station: Station, request: Incoming) -> None:
    if not request.payload:  # someone is clearing a retained command
        return None
    request_id = None
    with contextlib.suppress(BadInput):
        request_id = parse(Addressed, request.payload).id

    def reply(error: str | None) -> None:
        outcome = {"ok": False, "error": error} if error else {"ok": True}
        station.outputs.mqtt.send(
            station.outputs.store(station.name, ["reply"], json.dumps({"id": request_id, **outcome}))
        )

    if request.retained:
        return reply("a retained command is not run, since it would undo later ones at each reconnect")
    try:
        station.change_over(parse(Command, request.payload).recipe, reply)
    except BadInput as error:
        reply(f'{error}; send {{"id": "7", "recipe": "NAME"}}')


HANDLERS = {"trigger": on_trigger, "command": on_command}
