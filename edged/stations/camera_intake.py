"""Cameras or videos, with their trigger, as the source of a station's parts."""

import asyncio
import threading
from collections.abc import Mapping
from functools import partial

from edged.background import post
from edged.config.schema import StationConfig
from edged.model.finding import MAIN_VIEW
from edged.sources.presence import Presence
from edged.sources.shot import Shot
from edged.stations.interface import Event
from edged.stations.model_queue import ModelQueue
from edged.stations.nearest_frame import NearestFrame
from edged.stations.part import Part
from edged.stations.read_ahead import ReadAhead
from edged.stations.services import Services
from edged.stations.status import StationStatus
from edged.stations.triggers import TRIGGERS, Requested, Trigger
from edged.stations.view_camera import ViewCamera

# How far a camera's thread may get ahead of the event loop.
MAX_POSTED = 8


class CameraIntake:
    def __init__(
        self, config: StationConfig, queues: Mapping[str, ModelQueue], status: StationStatus, services: Services
    ) -> None:
        self._coordinator, self._loop = queues[MAIN_VIEW].coordinator, asyncio.get_running_loop()
        self._count_dropped = partial(services.outputs.count, status.station, Event.FRAME_DROPPED)
        self._stop = threading.Event()
        self._room = {view: threading.Semaphore(MAX_POSTED) for view in config.by_view}
        self._cameras = {
            view: ViewCamera(own, queues[view], partial(self._on_shot, view), status, services)
            for view, own in config.by_view.items()
        }
        self._triggers: dict[str, Trigger] = {}
        self._followers: list[NearestFrame] = []
        for view, own in config.by_view.items():
            self._add_trigger(own, queues[view])
        self.requested = {view: one for view, one in self._triggers.items() if isinstance(one, Requested)}
        """Where triggers go, by view, if the station takes any."""
        self._read_ahead = None
        if not config.is_paced:
            self._read_ahead = ReadAhead(queues, services.outputs)
        self._presence, self._shape_of = None, ""
        if config.trigger == "presence":
            self._presence = Presence(config.presence_contrast, config.presence_area)

    @property
    def is_working(self) -> bool:
        return all(camera.is_working for camera in self._cameras.values())

    async def start(self) -> None:
        for camera in self._cameras.values():
            camera.start()

    async def require_possible(self, seconds: float) -> None:
        """A camera that is unplugged may come back. Raises BadInput for one that will not, as without its library."""
        give_up = self._loop.time() + seconds
        for camera in self._cameras.values():
            await camera.require_possible(give_up)

    async def stop(self, seconds: float) -> None:
        self._stop.set()
        await asyncio.gather(*(camera.stop() for camera in self._cameras.values()))
        if self._read_ahead is not None:
            await self._read_ahead.finish(seconds)

    def _add_trigger(self, config: StationConfig, queue: ModelQueue) -> None:
        """A trigger from outside goes to every view. Otherwise the main camera says what a part is."""
        kind, inspect = TRIGGERS[config.trigger], self._cameras[queue.view].inspect
        trigger: Trigger
        if kind is Requested:
            trigger = kind(queue, inspect, self._count_dropped)
        elif queue.view == MAIN_VIEW:
            trigger = kind(queue, self._inspect_from_every_side, self._count_dropped)
        else:
            follower = NearestFrame(queue, inspect, self._count_dropped, config.pair_ms / 1000)
            self._followers.append(follower)
            trigger = follower
        self._triggers[queue.view] = trigger
        queue.on_progress = trigger.on_progress

    def _inspect_from_every_side(self, part: Part) -> None:
        self._cameras[MAIN_VIEW].inspect(part)
        for follower in self._followers:
            follower.expect(part)

    def _on_shot(self, view: str, shot: Shot) -> None:
        """On the camera's thread, where looking for parts delays no verdict."""
        presence = self._presence if view == MAIN_VIEW else None
        for chosen in self._parts_settled_by(shot, presence) if presence else [shot]:
            if self._read_ahead is None:
                self._room[view].acquire()
                # Under `presence`, only this frame shows that an earlier one was the part's best.
                post(self._loop, self._on_posted, view, chosen, shot.captured)
            elif self._read_ahead.wait_for_room(self._stop):
                part = self._coordinator.new_part()
                part.main.show(chosen)
                self._read_ahead.add(part)

    def _parts_settled_by(self, shot: Shot, presence: Presence) -> list[Shot]:
        if shot.frame is None:
            post(self._loop, self._count_dropped)
        model = self._coordinator.recipe.model
        if model.identity != self._shape_of:
            presence.shapes.expect(model.part_mask)
            self._shape_of = model.identity
        return presence.observe(shot)

    def _on_posted(self, view: str, shot: Shot, started: float) -> None:
        self._room[view].release()
        self._triggers[view].on_shot(shot, started)
