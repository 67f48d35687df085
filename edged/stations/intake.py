"""A station's sources and trigger together: where its next part comes from."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from edged.config.schema import StationConfig
from edged.errors import BadInput
from edged.sources.camera import Camera, is_paced
from edged.sources.pairing import DepthBuffer
from edged.sources.shot import Shot
from edged.stations.part import Part
from edged.stations.triggers import Requested, Workplace, make_trigger

WAIT_S = 0.1
OnStatus = Callable[[str, str | None], None]
"""The setting that names a source, and None when it is up or else why it is down."""


class CameraIntake:
    def __init__(self, config: StationConfig, place: Workplace, on_status: OnStatus) -> None:
        self._trigger = trigger = make_trigger(place, config)
        self.requested = trigger if isinstance(trigger, Requested) else None
        """Where triggers go, if the station takes any."""
        self._stop = threading.Event()
        on_shot = self._trigger.on_shot if is_paced(config.source, config) else self._wait_for_model
        self.cameras = {"source": Camera(config.source, config, on_shot, partial(on_status, "source"))}
        self._depth = None
        if config.geometry_source:
            self._depth = DepthBuffer(config)
            report = partial(on_status, "geometry_source")
            self.cameras["geometry_source"] = Camera(config.geometry_source, config, self._depth.add, report)

    def start(self) -> None:
        for camera in self.cameras.values():
            camera.start()

    def stop(self) -> None:
        self._stop.set()
        for camera in self.cameras.values():
            camera.stop()

    def take(self) -> Part | None:
        part = self._trigger.take(WAIT_S)
        if part and part.frame and part.captured and self._depth and part.recipe.inspector.needs_geometry:
            try:
                part.frame = self._depth.complete(part.frame, part.captured)
            except BadInput as error:
                part.frame, part.excuse = None, f"wrong geometry: {error}"
        return part

    def _wait_for_model(self, shot: Shot) -> None:
        while not self._stop.is_set():
            if self._trigger.wait_until_idle(WAIT_S):
                return self._trigger.on_shot(replace(shot, captured=time.monotonic()))
        return None
