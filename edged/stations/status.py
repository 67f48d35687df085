"""A station's state and conditions, kept the same in retained MQTT topics, metrics and the log."""

import json
import logging
import threading
import time
from collections.abc import Mapping

from edged.outputs.bundle import Outputs
from edged.outputs.mqtt import MqttLink
from edged.stations.part import Recipe
from edged.verdict import timestamp

FAULTS = ("camera_lost", "model_stuck", "recipe_unknown")
"""The conditions under which a station cannot inspect."""
CONDITIONS = (
    *FAULTS,
    "geometry_missing",
    "image_unhealthy",
    "missed_deadlines",
    "not_inspected",
    "reject_rate",
    "reject_run",
    "drift",
    "camera_moved",
    "light_changed",
    "storage",
    "mqtt_refused",
)
log = logging.getLogger(__name__)


class Status:
    def __init__(self, station: str, outputs: Outputs) -> None:
        self._station, self._outputs = station, outputs
        self._lock = threading.RLock()
        self.conditions: dict[str, str] = {}
        self._running = False
        self._recipe: Recipe | None = None
        for name in CONDITIONS:
            outputs.metrics.condition.labels(station, name).set(0)

    @property
    def ready(self) -> bool:
        return self._running and not any(fault in self.conditions for fault in FAULTS)

    def fields(self) -> dict[str, object]:
        recipe = self._recipe
        return {
            "ready": self.ready,
            "model": recipe and recipe.inspector.identity,
            "recipe": recipe and recipe.name,
            "conditions": sorted(self.conditions),
        }

    def set_running(self, running: bool) -> None:
        self._running = running
        self._publish_state()

    def set_recipe(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._publish_state()

    def update(self, complaints: Mapping[str, str | None]) -> None:
        """Raises each condition that has a complaint, and clears those that have None."""
        with self._lock:
            for name, complaint in complaints.items():
                if complaint == self.conditions.get(name):
                    continue
                others = {key: text for key, text in self.conditions.items() if key != name}
                self.conditions = others | {name: complaint} if complaint else others
                if complaint:
                    log.warning("%s: %s raised: %s", self._station, name, complaint)
                else:
                    log.info("%s: %s cleared", self._station, name)
                self._outputs.metrics.condition.labels(self._station, name).set(complaint is not None)
                self._outputs.mqtt.retain(*_condition_message(self._station, name, complaint))
                self._publish_state()

    def _publish_state(self) -> None:
        with self._lock:
            self._outputs.mqtt.retain(f"{self._station}/state", json.dumps(self.fields()))


def clear_stale_condition(mqtt: MqttLink, station: str, name: str, held: bytes) -> None:
    """The broker still holds what an earlier run raised, perhaps on another PC or for a station that has gone."""
    if b'"active": true' in held:
        mqtt.retain(*_condition_message(station, name, None), unless_set=True)


def _condition_message(station: str, name: str, complaint: str | None) -> tuple[str, str]:
    fields = {"station": station, "condition": name, "active": complaint is not None, "detail": complaint}
    return f"{station}/alarm/{name}", json.dumps({**fields, "since": timestamp(time.time())})
