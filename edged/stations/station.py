"""One station: its intake, its model's thread, and the desk that holds both to the deadline."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from edged.config.schema import StationConfig
from edged.errors import BadInput
from edged.model.finding import Finding
from edged.outputs.bundle import Outputs
from edged.stations.announcer import Announcer
from edged.stations.chosen_recipes import UNKNOWN_RECIPE, store_recipe
from edged.stations.desk import Desk
from edged.stations.folder_intake import FolderIntake
from edged.stations.intake import CameraIntake
from edged.stations.part import Part, Recipe
from edged.stations.recipes import Changeovers, OnDone, load_recipe
from edged.stations.requests import TriggerBook
from edged.stations.stagger import Stagger
from edged.stations.status import Status
from edged.stations.trends import Trends
from edged.stations.triggers import Workplace
from edged.verdict import Verdict

# The model's thread counts as stuck after this long without progress, or three deadlines if that is longer.
STUCK_S = 10.0
MAX_LATE_S = 0.25
STAGGER = Stagger()  # one for the process, like the GIL
log = logging.getLogger(__name__)


class Station:
    def __init__(self, name: str, config: StationConfig, recipe: Recipe, outputs: Outputs) -> None:
        self.name, self.config, self.recipe, self.outputs = name, config, recipe, outputs
        metrics = outputs.metrics
        metrics.add_station(name)
        self.status, self.announcer = Status(name, outputs), Announcer(name, outputs)
        self.book = TriggerBook(name, outputs.boot, outputs.outbox, config.repeat_window_s)
        self._desk = Desk(self._announce)
        self._model_times: deque[float] = deque([0], maxlen=3)
        self._stage = {stage: metrics.stages.labels(name, stage) for stage in ("wait", "model")}
        self._place = Workplace(
            self._desk,
            self._new_part,
            count_dropped=metrics.frames_dropped.labels(name).inc,
            model_time=lambda: min(self._model_times),
            needs_geometry=lambda: self.recipe.inspector.needs_geometry,
        )
        self._sources: dict[str, str | None] = {}
        self._switching = threading.Lock()
        self._changeovers = Changeovers(self._change_over)
        self._progress = time.monotonic()
        self._stop = threading.Event()
        self._worker = threading.Thread(target=self._work, name="model", daemon=True)
        self._deadlines = threading.Thread(target=self._desk.watch_deadlines, name="deadlines", daemon=True)
        self._use(recipe)
        self.intake = self._make_intake()
        for part_id, at, facts in self.book.unanswered():
            part = self._new_part(part_id, time.monotonic() - max(0, time.time() - at))
            part.facts = facts
            self.announcer.announce(part, recipe.inspector.refusal("daemon restarted"), replayed=True)

    def start(self) -> None:
        self._progress = time.monotonic()
        for thread in (self._deadlines, self._worker, self._changeovers, self.intake):
            thread.start()

    def stop(self) -> None:
        """Parts under way get a moment to finish; the rest are answered as not inspected."""
        self.status.set_running(False)
        give_up = time.monotonic() + 1
        if isinstance(self.intake, FolderIntake):
            self._stop.set()
        while len(self._desk) and time.monotonic() < give_up:
            time.sleep(0.002)
        self._stop.set()
        self._desk.close()
        self.intake.stop()
        self._changeovers.stop()
        if self._worker.is_alive():
            self._worker.join(1)

    def reconfigure(self, config: StationConfig, recipe: Recipe) -> None:
        """The camera runs on unless its own settings changed."""
        with self._switching:
            old, self.config = self.config, config
            self.book.window = config.repeat_window_s
            # A changeover that finished while the reload was loading its models stands.
            self._use(recipe if recipe.name == self.recipe.name else self.recipe)
        if not config.same_camera(old):
            self.status.update({"camera_lost": "source: connecting"})
            self.intake.stop()
            self.intake = self._make_intake()
            self.intake.start()

    def trigger(
        self,
        part_id: str,
        on_verdict: Callable[[Verdict], None] | None = None,
        refusal: str | None = None,
        *,
        late: float = 0,
    ) -> None:
        """Accepts a trigger: from here on the part gets one verdict, even across a kill.

        It may have been sent `late` seconds ago, so its window may end that much sooner.
        """
        window = self.config.window_ms / 1000
        if refusal is None and late >= min(window, MAX_LATE_S):
            refusal = f"no frame: a pause may have held the trigger for {late:.2f} s, and its part may have gone"
        part = self._new_part(part_id, time.monotonic())
        part.on_verdict, part.facts = on_verdict, self.book.accept(part_id)
        self.outputs.metrics.triggers.labels(self.name, "accepted").inc()
        if refusal is None and (trigger := self.intake.requested):
            lost = self._sources["source"]
            trigger.request(part, self.config.delay_ms / 1000, window - late, lost)
        else:
            self.note_unjudged_part()
            if self._desk.open(part):
                self._desk.refuse(part, refusal or "the station takes no triggers")

    def note_unjudged_part(self) -> None:
        """A trigger that cannot be served still means that another part is coming into view."""
        if trigger := self.intake.requested:
            trigger.interrupt(time.monotonic() + self.config.delay_ms / 1000)

    def change_over(self, recipe: str, on_done: OnDone) -> None:
        def counted(error: str | None) -> None:
            self.outputs.metrics.changeovers.labels(self.name, "failed" if error else "ok").inc()
            if error:
                log.error("%s: the changeover failed, and %s keeps running: %s", self.name, self.recipe.name, error)
            on_done(error)

        self._changeovers.request(recipe, counted)

    def is_progressing(self) -> bool:
        """False if only a restart can help. A lost camera is not that."""
        patience = max(STUCK_S, 3 * self.config.deadline_ms / 1000)
        cameras = all(camera.is_working() for camera in self.intake.cameras.values())
        return cameras and self._deadlines.is_alive() and time.monotonic() - self._progress < patience

    def maintain(self) -> None:
        """About once a second."""
        outputs = self.outputs
        self.book.forget_old()
        outputs.metrics.drift.labels(self.name).set(self._trends.drift())
        self.status.update(
            {
                "model_stuck": None if self.is_progressing() else "the station has stopped making progress",
                "storage": outputs.outbox.problem or outputs.evidence.problem,
                "mqtt_refused": outputs.mqtt.refusal,
            }
        )

    def _use(self, recipe: Recipe) -> None:
        self._trends = Trends(self.config, recipe.inspector.calibration, recipe.inspector.view.spec)
        self.recipe = recipe
        self.outputs.metrics.deadline.labels(self.name).set(self.config.deadline_ms / 1000)
        self.status.set_recipe(recipe)
        unknown = "the last changeover cannot be read: change over to the product that is running"
        self.status.update(
            self._trends.complaints() | {"recipe_unknown": unknown if recipe.name == UNKNOWN_RECIPE else None}
        )

    def _change_over(self, name: str) -> None:
        with self._switching:
            if name == UNKNOWN_RECIPE:
                raise BadInput(f"no recipe {name!r}")
            recipe = load_recipe(self.config, name)
            try:
                store_recipe(self.outputs.state_dir, self.name, name)
            except OSError as error:
                raise BadInput(f"the choice cannot be stored, and a restart would undo it: {error.strerror}") from None
            if isinstance(self.intake, FolderIntake) and name != self.recipe.name:
                self.intake.before_changeover(self.recipe)
            self._use(recipe)
        log.info("%s: changed over to %s (%s)", self.name, name, recipe.inspector.identity)

    def _make_intake(self) -> CameraIntake | FolderIntake:
        self._sources = {"source": "connecting"}
        self.outputs.metrics.camera_up.labels(self.name).set(0)
        if self.config.watches_folder:
            return FolderIntake(self.name, self.config, self._place, self.outputs, self._on_source_status)
        return CameraIntake(self.config, self._place, self._on_source_status)

    def _on_source_status(self, key: str, problem: str | None) -> None:
        self._sources = sources = {**self._sources, key: problem}
        if problem:
            self.outputs.metrics.camera_failures.labels(self.name).inc()
        self.outputs.metrics.camera_up.labels(self.name).set(not any(sources.values()))
        # A station that may judge by colour alone is still working without its depth camera.
        vital = ["source"] if self.config.colour_only else list(sources)
        lost = [f"{key}: {sources[key]}" for key in vital if sources[key] not in (None, "connecting")]
        self.status.update({"camera_lost": "; ".join(lost) or None})
        self.status.set_running(sources["source"] != "connecting" and not self._stop.is_set())

    def _new_part(self, part_id: str, started: float) -> Part:
        return Part(part_id, self.recipe, started, started + self.config.deadline_ms / 1000)

    def _work(self) -> None:
        while not self._stop.is_set():
            self._progress = time.monotonic()
            if part := self.intake.take():
                finding = self._inspect(part)
                STAGGER.give_way(self._place.model_time())
                self._desk.settle(part, finding)

    def _inspect(self, part: Part) -> Finding:
        inspector, began = part.recipe.inspector, time.monotonic()
        if part.recipe.name == UNKNOWN_RECIPE:
            return inspector.refusal("recipe unknown: change over to the product that is running")
        if part.frame is None:
            return inspector.refusal(part.excuse)
        try:
            finding = inspector.inspect(part.frame)
        except Exception:
            log.exception("%s: the model failed", self.name)
            return inspector.refusal("model error")
        self._model_times.append(time.monotonic() - began)
        self._stage["wait"].observe(began - part.started)
        self._stage["model"].observe(self._model_times[-1])
        return finding

    def _announce(self, part: Part, finding: Finding) -> None:
        self.announcer.announce(part, finding)
        if part.recipe is self.recipe:
            self.status.update(self._trends.observe(finding))
