"""A model that judges parts after they have had their verdict, on time that nothing else wants."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from edged.errors import EdgedError
from edged.model.finding import MAIN_VIEW, Finding
from edged.pictures.frame import Frame
from edged.verdict import Comparison, Verdict
from edged.workers.messages import Result
from edged.workers.model import Model

# Further parts are skipped while this much is waiting.
MAX_WAITING, MAX_WAITING_BYTES = 64, 64_000_000
# Its worker counts as hung after this long on one part. It may get no processor time for a while.
TIMEOUT_S = 60.0
RETRY_S = 10.0
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Job:
    sender: Shadow
    frame: Frame
    verdict: Verdict
    entry: int
    due: float
    is_wanted: bool = True

    def start(self, at: float) -> None:
        pass

    def finish(self, result: Result | None) -> None:
        self.sender.finish(result.finding if result else None)


class Shadow:
    """For one recipe. One that cannot be loaded holds up nothing, and is tried again."""

    def __init__(self, load: Callable[[], Awaitable[Model]], on_compared: Callable[[Comparison], None]) -> None:
        self.model: Model | None = None
        self._on_compared = on_compared
        self._load_problem: str | None = None
        self._jobs: deque[_Job] = deque()
        """The model is working on the first."""
        self._loading = asyncio.create_task(self._load(load))

    @property
    def problem(self) -> str | None:
        return self.model.problem if self.model else self._load_problem

    def offer(self, verdict: Verdict, entry: int) -> None:
        """`entry` is the verdict's id in the journal. A part that the running model could not judge is left out."""
        frame = verdict.frames.get(MAIN_VIEW)
        if frame is None or verdict.finding.of_view(MAIN_VIEW).verdict == "not_inspected":
            return
        job = _Job(self, frame, verdict, entry, time.monotonic() + TIMEOUT_S)
        if self.problem or len(self._jobs) >= MAX_WAITING or len(self._jobs) * frame.nbytes > MAX_WAITING_BYTES:
            self._tell(job, None)
            return
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._submit()

    def finish(self, finding: Finding | None) -> None:
        if self._jobs:
            self._tell(self._jobs.popleft(), finding)
            self._submit()

    def stop(self) -> None:
        self._loading.cancel()
        self._skip_all()

    async def _load(self, load: Callable[[], Awaitable[Model]]) -> None:
        while self.model is None:
            try:
                self.model = await load()
            except EdgedError as error:
                self._load_problem = str(error)
                self._skip_all()
                await asyncio.sleep(RETRY_S)
        self._submit()

    def _submit(self) -> None:
        if self.model and self._jobs:
            self.model.submit(self._jobs[0])

    def _skip_all(self) -> None:
        while self._jobs:
            self._tell(self._jobs.popleft(), None)

    def _tell(self, job: _Job, finding: Finding | None) -> None:
        self._on_compared(Comparison(job.verdict, job.entry, self.model.identity if self.model else None, finding))
