"""Conditions that show only over many parts. Each is raised at one count and cleared at a lower one."""

import math
from collections import deque
from collections.abc import Mapping
from statistics import median

from edged.codes import Code
from edged.config.schema import StationConfig
from edged.model.finding import Finding
from edged.model.manifest import Manifest
from edged.stations.complaint import Complaint
from edged.stations.setup_watch import SetupWatch

RATE_WINDOW = 200
DRIFT_WINDOW = 100
WITH_OWN_CONDITION = (Code.DEADLINE_MISSED, Code.IMAGE_UNHEALTHY, Code.GEOMETRY_MISSING, Code.PARTS_TOUCH)


class Tally:
    """How many of the last `window` parts showed something."""

    def __init__(self, what: str, window: int, raise_at: int, clear_at: int) -> None:
        self._what, self._raise_at, self._clear_at = what, raise_at, clear_at
        self._recent = deque([False] * window, window)
        self._count = self._seen = 0
        self._cause: str | None = None
        self.complaint: Complaint | None = None

    def observe(self, shown: bool, cause: str | None) -> None:
        if self._recent[0]:  # it is about to leave the window
            self._count -= 1
        if shown:
            self._count += 1
        self._recent.append(shown)
        self._seen += 1
        self._cause = cause if shown else self._cause
        if self.complaint and self._count <= self._clear_at:
            self.complaint = None
        elif self.complaint:
            self.complaint = self.complaint._replace(now=self._describe())
        elif self._count >= self._raise_at:
            self.complaint = Complaint.new(self._describe())

    def _describe(self) -> str:
        count = f"{self._count} of the last {min(self._seen, len(self._recent))} {self._what}"
        return f"{count}: {self._cause}" if self._cause else count


class ViewTrends:
    """What depends on one camera and its model."""

    def __init__(self, manifest: Manifest) -> None:
        calibration = manifest.graphs["main"].calibration
        self._setup = SetupWatch(manifest.frame_input)
        self._median = calibration.good_median
        # A confident stacker gives good parts almost no spread, so the gap to the threshold bounds it.
        self._drift_limit = max(2 * calibration.good_spread, (calibration.threshold - self._median) / 2, 1e-9)
        self._drifts: deque[float] = deque(maxlen=DRIFT_WINDOW)
        self._far = Tally("passed parts scored far from calibration", DRIFT_WINDOW, raise_at=60, clear_at=30)

    def observe(self, finding: Finding) -> None:
        if finding.verdict == "pass" and finding.score is not None and not finding.colour_only:
            # A tray has the score of its worst part, and calibration knows single parts.
            score = median(part["score"] or 0 for part in finding.parts) if finding.parts else finding.score
            self._drifts.append((score - self._median) / self._drift_limit)
            self._far.observe(abs(self._drifts[-1]) > 1, None)
        self._setup.observe(finding)

    def complaints(self) -> dict[str, Complaint | None]:
        return {"drift": self._far.complaint, **self._setup.complaints}

    def drift(self) -> float:
        return median(self._drifts) if self._drifts else 0.0


class Trends:
    """For one recipe: a changeover starts afresh."""

    def __init__(self, config: StationConfig, models: Mapping[str, Manifest]) -> None:
        """`models` are by view."""
        self._views = {view: ViewTrends(manifest) for view, manifest in models.items()}
        rejects, run = math.ceil(config.max_reject_rate * RATE_WINDOW), config.max_reject_run
        self._tallies = {
            "parts_touch": Tally("parts touched others", 20, raise_at=1, clear_at=0),
            "reject_rate": Tally("parts failed", RATE_WINDOW, raise_at=rejects, clear_at=rejects // 2),
            "reject_run": Tally("parts failed", run, raise_at=run, clear_at=run // 2),
            "missed_deadlines": Tally("parts missed their deadline", 100, raise_at=5, clear_at=1),
            "image_unhealthy": Tally("pictures were too dark, bright, flat or blurred", 5, raise_at=3, clear_at=0),
            "not_inspected": Tally("parts could not be inspected", 10, raise_at=5, clear_at=1),
            "geometry_missing": Tally("parts came without geometry", 10, raise_at=1, clear_at=0),
        }

    def observe(self, finding: Finding) -> dict[str, str | None]:
        """Every condition's complaint, or None where it is clear."""
        code, judged = finding.code, finding.code is None
        shown = {"missed_deadlines": code is Code.DEADLINE_MISSED, "parts_touch": code is Code.PARTS_TOUCH}
        if judged:
            shown["reject_rate"] = shown["reject_run"] = finding.verdict == "fail"
        if judged or code in (Code.IMAGE_UNHEALTHY, Code.GEOMETRY_MISSING):
            shown["image_unhealthy"] = code is Code.IMAGE_UNHEALTHY
            shown["geometry_missing"] = finding.colour_only or code is Code.GEOMETRY_MISSING
        if code not in WITH_OWN_CONDITION:
            shown["not_inspected"] = not judged
        for name, value in shown.items():
            self._tallies[name].observe(value, finding.reason if name == "not_inspected" else None)
        for view, trends in self._views.items():
            trends.observe(finding.of_view(view))
        return self.complaints()

    def complaints(self, *, now: bool = False) -> dict[str, str | None]:
        """As they were published or, with `now`, with their figures as they stand after the last part."""

        def text(complaint: Complaint | None) -> str | None:
            if complaint is None:
                return None
            return complaint.now if now else complaint.published

        texts = {name: text(tally.complaint) for name, tally in self._tallies.items()}
        for view, trends in self._views.items():
            for name, complaint in trends.complaints().items():
                own = f"{text(complaint)} (view {view})" if complaint and len(self._views) > 1 else text(complaint)
                texts[name] = texts.get(name) or own
        return texts

    def drift(self) -> float:
        return max((trends.drift() for trends in self._views.values()), key=abs)
