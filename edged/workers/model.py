"""A model as the stations see it: what it is, and the workers that run it for all of them."""

import asyncio
import logging
import math
import time
from collections import deque

from edged.codes import Code, Refusal
from edged.errors import EdgedError
from edged.model.finding import Finding
from edged.parallel import cores
from edged.pictures.shared import SharedPixels
from edged.workers.messages import ModelOrder, Result
from edged.workers.model_file import ModelFile
from edged.workers.worker import Job, Worker

# A worker has a job behind the one that it is on, so that it never waits for the daemon. It has more if they can wait.
MAX_JOBS, MAX_UNHURRIED_JOBS = 2, 8
# The results of such jobs are left to gather for this long at most, and for this share of the time to their deadline.
GATHER_S, GATHER_SHARE = 0.06, 0.25
# A worker is hung once its part is late and it has taken this long, or this many times its probe if that is more.
HUNG_S, HUNG_PROBES = 2.0, 30
RETRY_S = 1.0
log = logging.getLogger(__name__)


class Model:
    def __init__(self, file: ModelFile, order: ModelOrder, shared: SharedPixels) -> None:
        self.identity, self.manifest, self.part_mask = file.identity, file.manifest, file.part_mask
        self.calibration = self.manifest.graphs["main"].calibration
        self.needs_geometry = self.manifest.input.geometry is not None
        self.problem: str | None = None
        """Why it has no worker, while that lasts."""
        self._data, self._order, self._shared = file.data, order, shared
        self._workers: dict[Worker, float] = {}
        """Each with the seconds that it has been seen on its present job."""
        self._waiting: list[Job] = []
        self._times: deque[float] = deque(maxlen=3)
        self._probe_seconds = 0.0
        self._stations = self._wanted_workers = 1
        self._growing: asyncio.Task[None] | None = None

    @property
    def seconds_a_frame(self) -> float:
        """The least that a frame has lately taken."""
        return min(self._times, default=0)

    @property
    def is_shared(self) -> bool:
        """More stations run it than it has workers."""
        return self._stations > len(self._workers)

    @property
    def is_idle(self) -> bool:
        return not self._waiting and not any(worker.jobs for worker in self._workers)

    async def start(self) -> None:
        """Loaded, probed and warm. Raises EdgedError."""
        if not self._workers:
            await self._add_worker()

    def stop(self) -> None:
        self._wanted_workers = 0
        if self._growing:
            self._growing.cancel()
        for worker in self._workers:
            worker.kill()
        self._workers.clear()

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        self._hand_out()

    def serve(self, stations: int) -> None:
        """A worker for each, as far as the cores go. Workers come as they have loaded, and go when they are idle."""
        self._stations = stations
        self._wanted_workers = count = max(1, min(stations, cores() // self._order.threads))
        if len(self._workers) < count and (self._growing is None or self._growing.done()):
            self._growing = asyncio.create_task(self._grow())
        idle = [worker for worker in self._workers if not worker.jobs]
        surplus = max(0, len(self._workers) - count)
        for worker in idle[:surplus]:
            worker.kill()
            del self._workers[worker]

    async def wait_for_workers(self) -> None:
        """Until those that `serve` asked for have loaded, or one has failed to."""
        if self._growing:
            await asyncio.wait([self._growing])

    def watch(self, elapsed: float) -> None:
        """Replaces hung workers. `elapsed` leaves out pauses of the whole PC, which no worker is to blame for."""
        limit = max(HUNG_S, HUNG_PROBES * self._probe_seconds)
        for worker in [worker for worker in self._workers if worker.jobs]:
            self._workers[worker] += elapsed
            if self._workers[worker] > limit and worker.jobs[0].due < time.monotonic():
                self._replace(worker, f"hung for {limit:.0f} s")
        self._hand_out()

    async def _add_worker(self) -> None:
        worker = Worker(self._shared, self._on_results, lambda dead: self._replace(dead, "died"))
        self._probe_seconds = await worker.start(self._order, self._data)
        self._workers[worker], self.problem = 0, None
        self._hand_out()

    async def _grow(self) -> None:
        try:
            while len(self._workers) < self._wanted_workers:
                await self._add_worker()
        except EdgedError as error:
            log.error("%s: %s", self.identity, error)
            self.problem = None if self._workers else str(error)
            await asyncio.sleep(RETRY_S)

    def _hand_out(self) -> None:
        """The most urgent first. A sender's jobs stay with one worker while it has any, and so keep their order."""
        waiting, self._waiting = sorted(self._waiting, key=lambda job: job.due), []
        dropped, starting = [], []
        for job in waiting:
            own = [worker for worker in self._workers if any(one.sender is job.sender for one in worker.jobs)]
            worker = min(own or self._workers, key=lambda worker: len(worker.jobs), default=None)
            if not job.is_wanted:
                dropped.append(job)
            elif worker is None or len(worker.jobs) >= self._room_for(job):
                self._waiting.append(job)
            else:
                worker.send(job)
                if len(worker.jobs) == 1:
                    starting.append(job)
        # Last, since both may submit further jobs.
        for job in starting:
            job.start(time.monotonic())
        for job in dropped:
            job.finish(None)

    def _room_for(self, job: Job) -> int:
        """Nothing overtakes within a worker, so one that stations share gets few jobs."""
        unhurried = job.due == math.inf and not self.is_shared
        return MAX_UNHURRIED_JOBS if unhurried else MAX_JOBS

    def _on_results(self, worker: Worker, results: list[Result]) -> None:
        self._workers[worker] = 0
        for result in results:
            job = worker.jobs.popleft()
            if result.finding.score is not None:
                self._times.append(result.seconds)
            following = worker.jobs[0] if worker.jobs else None
            job.finish(result)
            if following:
                following.start(result.began + result.seconds)
        if self._waiting:
            self._hand_out()
        if (spare := len(worker.jobs) - MAX_JOBS) > 0:
            time_left = worker.jobs[0].due - time.monotonic()
            worker.let_results_gather(min(spare * self.seconds_a_frame, GATHER_S, GATHER_SHARE * time_left))

    def _replace(self, worker: Worker, what: str) -> None:
        log.error("%s: a worker %s, and is being replaced", self.identity, what)
        worker.kill()
        self._workers.pop(worker, None)
        if not self._workers:
            self.problem = f"the model's worker {what}"
        if worker.jobs:
            lost = worker.jobs.popleft()
            self._waiting[:0] = worker.jobs
            finding = Finding.refused(Refusal(Code.MODEL_ERROR, f"model error: its worker {what}"))
            lost.finish(Result(finding, time.monotonic(), 0))
        self.serve(self._stations)
        self._hand_out()
