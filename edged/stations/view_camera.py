"""One view's camera, with any depth camera beside it, and the way from its frames to that view's queue."""

import asyncio
from collections.abc import Callable
from functools import partial

from edged.background import BlockingWork, in_thread, post
from edged.codes import Code, Refusal
from edged.config.schema import StationConfig, view_key
from edged.errors import BadInput
from edged.pictures.frame import Frame
from edged.sources.camera import Camera
from edged.sources.pairing import DepthBuffer
from edged.sources.shot import Shot
from edged.stations.model_queue import ModelQueue
from edged.stations.part import Part
from edged.stations.services import Services
from edged.stations.status import StationStatus


class ViewCamera:
    def __init__(
        self,
        config: StationConfig,
        queue: ModelQueue,
        on_shot: Callable[[Shot], None],
        status: StationStatus,
        services: Services,
    ) -> None:
        """`on_shot` is called on the camera's thread."""
        self._queue, self._status, self._loop = queue, status, asyncio.get_running_loop()
        self._stopped = False
        self._depth_frames = DepthBuffer(config)
        self._pairing = BlockingWork("pairing") if config.geometry_source else None
        sources = {
            "source": (config.source, on_shot),
            "geometry_source": (config.geometry_source, self._depth_frames.add),
        }
        self._cameras: dict[str, Camera] = {}
        for name, (source, receiver) in sources.items():
            if source:
                key = view_key(queue.view, name)
                on_status = partial(post, self._loop, self._on_status, key)
                self._cameras[key] = Camera(source, config, receiver, on_status, services.shared)

    @property
    def is_working(self) -> bool:
        return all(camera.is_working() for camera in self._cameras.values())

    def start(self) -> None:
        for camera in self._cameras.values():
            camera.start()

    async def require_possible(self, give_up: float) -> None:
        for key, camera in self._cameras.items():
            await in_thread(camera.tried.wait, max(0, give_up - self._loop.time()))
            if camera.permanent_problem:
                raise BadInput(f"{key}: {camera.permanent_problem}")

    async def stop(self) -> None:
        self._stopped = True
        await asyncio.gather(*(in_thread(camera.stop) for camera in self._cameras.values()))
        if self._pairing:
            self._pairing.stop()

    def inspect(self, part: Part) -> None:
        """For a part that has been shown this view's frame."""
        inspection, model = part.views[self._queue.view], part.recipe.models[self._queue.view]
        if not (self._pairing and model.needs_geometry and inspection.frame):
            self._queue.add(part)
            return
        paired = self._pairing.run(self._depth_frames.complete, inspection.frame, inspection.captured)
        paired.add_done_callback(partial(self._on_paired, part))
        self._queue.add(part, complete=False)

    def _on_status(self, key: str, problem: str | None) -> None:
        if not self._stopped:
            self._status.set_source(key, problem)

    def _on_paired(self, part: Part, paired: asyncio.Future[Frame]) -> None:
        inspection = part.views[self._queue.view]
        try:
            inspection.frame = inspection.frame and paired.result()
        except BadInput as error:
            inspection.frame, inspection.refusal = None, Refusal(Code.WRONG_GEOMETRY, f"wrong geometry: {error}")
        self._queue.complete(part)
