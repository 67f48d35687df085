"""A station's readiness and conditions. Each change goes out as a new `StationState`."""

import logging
import time
from collections.abc import Mapping

from edged.config.schema import StationConfig, view_key
from edged.stations.interface import FAULTS, Condition, Event, Outputs, StationState
from edged.stations.part import Recipe

CONNECTING = "connecting"
log = logging.getLogger(__name__)


class StationStatus:
    def __init__(self, station: str, config: StationConfig, recipe: Recipe, outputs: Outputs) -> None:
        self.station = station
        self._config, self._recipe, self._outputs = config, recipe, outputs
        self.sources = self._all_connecting()
        """By the key that names each: None while it is up, or else why it is down."""
        self._conditions: dict[str, Condition] = {}
        self._drift = 0.0
        self._shadow: str | None = None
        self._stopped = False
        self.state = self._state()

    def set_recipe(self, config: StationConfig, recipe: Recipe) -> None:
        self._config, self._recipe = config, recipe
        self._show()

    def set_drift(self, drift: float) -> None:
        self._drift = drift
        self._show()

    def set_shadow(self, identity: str | None) -> None:
        self._shadow = identity
        self._show()

    def set_stopped(self) -> None:
        self._stopped = True
        self._show()

    def reset_sources(self) -> None:
        """After a reload, the station is not ready until its new camera is up."""
        self.sources = self._all_connecting()
        self.update({"camera_lost": f"source: {CONNECTING}"})

    def set_source(self, key: str, problem: str | None) -> None:
        self.sources[key] = problem
        if problem:
            self._outputs.count(self.station, Event.CAMERA_FAILED)
        # A station that may judge by colour alone is still working without its depth camera.
        spare = {view_key(view, "geometry_source") for view, own in self._config.by_view.items() if own.colour_only}
        vital = [key for key in self.sources if key not in spare]
        lost = [f"{one}: {self.sources[one]}" for one in vital if self.sources[one] not in (None, CONNECTING)]
        self.update({"camera_lost": "; ".join(lost) or None})
        self._show()

    def update(self, complaints: Mapping[str, str | None]) -> None:
        """Raises each condition that has a complaint, and clears those that have None."""
        for name, complaint in complaints.items():
            raised = self._conditions.get(name)
            if complaint == (raised and raised.detail):
                continue
            if complaint:
                log.warning("%s: %s raised: %s", self.station, name, complaint)
                self._conditions[name] = Condition(complaint, raised.since if raised else time.time())
            else:
                log.info("%s: %s cleared", self.station, name)
                del self._conditions[name]
            self._show()

    def _all_connecting(self) -> dict[str, str | None]:
        return {view_key(view, "source"): CONNECTING for view in self._config.by_view}

    def _show(self) -> None:
        if (state := self._state()) != self.state:
            self.state = state
            self._outputs.show(state)

    def _state(self) -> StationState:
        running = CONNECTING not in self.sources.values() and not self._stopped
        return StationState(
            name=self.station,
            ready=running and not any(fault in self._conditions for fault in FAULTS),
            camera_up=not any(self.sources.values()),
            recipe=self._recipe.name,
            model=self._recipe.model.identity,
            threshold=self._recipe.model.calibration.threshold,
            deadline=self._config.deadline_ms / 1000,
            drift=self._drift,
            conditions=dict(self._conditions),
            kinds=[kind for model in self._recipe.models.values() for kind in model.manifest.kinds],
            shadow=self._shadow,
        )
