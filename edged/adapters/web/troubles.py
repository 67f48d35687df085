"""Each condition in an operator's words: what is wrong, and what to do about it."""

from typing import NamedTuple

from edged.stations.interface import Condition


class Words(NamedTuple):
    title: str
    action: str


# The gravest first. `not_ready` and `no_broker` are the page's own: the others are the daemon's conditions.
WORDS = {
    "camera_lost": Words(
        "No pictures from the camera", "Check the camera's power and cable. Sort parts by hand until it is back."
    ),
    "model_stuck": Words(
        "The model is not answering", "It restarts by itself. If this lasts over a minute, call an engineer."
    ),
    "recipe_unknown": Words("The product is not known", "Change over to the product that is on the line."),
    "not_ready": Words("The station is starting or stopping", "Wait for the camera to connect."),
    "not_inspected": Words("Parts are not being inspected", "Sort those parts by hand, and mend the cause named here."),
    "image_unhealthy": Words("The pictures are unusable", "Check the light, the lens cap and the focus."),
    "missed_deadlines": Words("Verdicts come too late", "Slow the line, or stop other programs on the line PC."),
    "reject_run": Words(
        "Parts fail one after another", "Check that the right product is chosen, and look at the rejects."
    ),
    "reject_rate": Words("Many parts are failing", "Look at the rejects. If they are good parts, mark them good."),
    "parts_touch": Words("Parts touch each other", "Space the parts out on the belt."),
    "geometry_missing": Words("No depth pictures", "Check the depth sensor. Until it is back, dents can go unseen."),
    "camera_moved": Words("The camera has moved", "Put the camera or the fixture back, and tighten it."),
    "light_changed": Words("The light has changed", "Clean the lamp and the lens, and shut out stray light."),
    "drift": Words("Good parts look different", "Look for a change of material or a dirty lens, and tell an engineer."),
    "shadow_down": Words("The shadow model is not running", "Verdicts are not affected. Tell an engineer."),
    "no_broker": Words(
        "No connection to the MQTT broker", "Check the network and the broker. Verdicts are sent when it is back."
    ),
    "mqtt_refused": Words("The MQTT broker refuses this line", "Ask an engineer to check the line's broker account."),
    "storage": Words("The disk cannot be written", "Free some space on the line PC, or have its disk checked."),
    "records_lost": Words("Some records were lost", "Tell the quality engineer, and have the disk checked."),
    "pictures_dropped": Words(
        "Some pictures are not kept", "Ask an engineer for a faster disk, or to keep fewer passes."
    ),
}


def in_words(conditions: dict[str, Condition]) -> list[dict[str, object]]:
    """The gravest first."""
    return [
        {"name": name, **words._asdict(), **conditions[name]._asdict()}
        for name, words in WORDS.items()
        if name in conditions
    ]
