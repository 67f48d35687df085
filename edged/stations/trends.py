"""Conditions that show only over many parts. Each is raised at one count and cleared at a lower one."""

import math
from collections import deque
from statistics import median

from edged.config.schema import StationConfig
from edged.model.finding import Finding
from edged.model.inspector import GEOMETRY_MISSING
from edged.model.manifest import Calibration, InputSpec
from edged.stations.part import LATE
from edged.stations.setup_watch import SetupWatch

RATE_WINDOW = 200
DRIFT_WINDOW = 100


class Tally:
    """How many of the last `window` parts showed something."""

    def __init__(self, what: str, window: int, raise_at: int, clear_at: int) -> None:
        self._what, self._raise_at, self._clear_at = what, raise_at, clear_at
        self._recent = deque([False] * window, window)
        self._count = self._seen = 0
        self.complaint: str | None = None

    def observe(self, shown: bool, cause: str = "") -> None:
        self._count += shown - self._recent[0]
        self._recent.append(shown)
        self._seen += 1
        if self.complaint is None and self._count >= self._raise_at:
            self.complaint = f"{self._count} of the last {min(self._seen, len(self._recent))} {self._what}"
            self.complaint += f": {cause}" if cause else ""
        elif self._count <= self._clear_at:
            self.complaint = None


class Trends:
    """For one model: a changeover starts afresh."""

    def __init__(self, config: StationConfig, calibration: Calibration, spec: InputSpec) -> None:
        self._setup = SetupWatch(spec)
        self._median = calibration.good_median
        # A confident stacker gives good parts almost no spread, so the gap to the threshold bounds it.
        self._drift_limit = max(2 * calibration.good_spread, (calibration.threshold - self._median) / 2, 1e-9)
        self._drifts: deque[float] = deque(maxlen=DRIFT_WINDOW)
        rejects, run = math.ceil(config.max_reject_rate * RATE_WINDOW), config.max_reject_run
        self._tallies = {
            "reject_rate": Tally("parts failed", RATE_WINDOW, rejects, rejects // 2),
            "reject_run": Tally("parts failed", run, run, run // 2),
            "missed_deadlines": Tally("parts missed their deadline", 100, 5, 1),
            "image_unhealthy": Tally("pictures were too dark, bright, flat or blurred", 5, 3, 0),
            "not_inspected": Tally("parts could not be inspected", 10, 5, 1),
            "geometry_missing": Tally("parts came without geometry", 10, 1, 0),
            "drift": Tally("passed parts scored far from calibration", DRIFT_WINDOW, 60, 30),
        }

    def observe(self, finding: Finding) -> dict[str, str | None]:
        """Every condition's complaint, or None where it is clear."""
        reason = finding.reason or ""
        shown = {"missed_deadlines": reason.startswith(LATE)}
        if finding.score is not None:
            shown["reject_rate"] = shown["reject_run"] = finding.verdict == "fail"
        if finding.score is not None or reason.startswith(("image ", GEOMETRY_MISSING)):
            shown["image_unhealthy"] = reason.startswith("image ")
            shown["geometry_missing"] = finding.colour_only or reason.startswith(GEOMETRY_MISSING)
        # The causes above have conditions of their own.
        if finding.score is not None or not (shown["missed_deadlines"] or "image_unhealthy" in shown):
            shown["not_inspected"] = finding.score is None
        if finding.verdict == "pass" and finding.score is not None and not finding.colour_only:
            self._drifts.append((finding.score - self._median) / self._drift_limit)
            shown["drift"] = abs(self._drifts[-1]) > 1
        for name, value in shown.items():
            self._tallies[name].observe(value, reason if name == "not_inspected" else "")
        self._setup.observe(finding)
        return self.complaints()

    def complaints(self) -> dict[str, str | None]:
        return {name: tally.complaint for name, tally in self._tallies.items()} | self._setup.complaints

    def drift(self) -> float:
        drifts = self._drifts.copy()
        return median(drifts) if drifts else 0.0
