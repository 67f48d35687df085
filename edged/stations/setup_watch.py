"""Notices that the camera or the light has changed for good. The model makes up for both, but only so far."""

import math
from collections import deque
from statistics import median

from edged.model.finding import Finding
from edged.model.locating.placement import Pose, turn_between
from edged.model.manifest import InputSpec
from edged.stations.complaint import Complaint

# The median of this many parts decides, so that no odd part does.
WINDOW = 15
# A condition is raised past these changes: a share of the frame's longer side, degrees, and a share of the light.
SHIFT_LIMIT, TURN_LIMIT, LIGHT_LIMIT = 0.015, 3.0, 0.04
# Each limit grows by this many times the spread in training. The median of WINDOW parts hardly ever strays so far.
SPREADS = 1.5
CLEARED_AT, RENEWED_AT = 0.6, 0.2


class SetupWatch:
    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._poses: deque[Pose] = deque(maxlen=WINDOW)
        self._brightness: deque[float] = deque(maxlen=WINDOW)
        self.complaints: dict[str, Complaint | None] = {"camera_moved": None, "light_changed": None}
        self._told: dict[str, float] = {}

    def observe(self, finding: Finding) -> None:
        if finding.pose:
            self._poses.append(finding.pose)
            if len(self._poses) == WINDOW:
                self._update("camera_moved", *self._movement())
        if finding.brightness:
            self._brightness.append(finding.brightness)
            if len(self._brightness) == WINDOW:
                self._update("light_changed", *self._light())

    def _update(self, condition: str, excess: float, text: str) -> None:
        """`excess` is 1 at the limit. A complaint is published anew only for a clear change."""
        raised = self.complaints[condition]
        if excess < CLEARED_AT:
            self.complaints[condition] = None
        elif excess > 1 and (raised is None or abs(excess / self._told[condition] - 1) > RENEWED_AT):
            self.complaints[condition], self._told[condition] = Complaint.new(text), excess
        elif raised:
            self.complaints[condition] = raised._replace(now=text)

    def _movement(self) -> tuple[float, str]:
        assert self._spec.locator
        locator, usual = self._spec.locator, Pose(*self._spec.locator.usual)
        across = median(pose.x for pose in self._poses) - usual.x
        down = median(pose.y for pose in self._poses) - usual.y
        shift = math.hypot(across, down)
        excess = shift / (SHIFT_LIMIT * max(self._spec.frame_size) + SPREADS * locator.shift_spread)
        complaint = f"parts lie {shift:.0f} px from their place in training ({across:+.0f} across, {down:+.0f} down)"
        if locator.turns and locator.turn_range < 180:
            turn = median(turn_between(usual.turn, pose.turn) for pose in self._poses)
            excess = max(excess, abs(turn) / (TURN_LIMIT + SPREADS * locator.turn_spread))
            complaint += f", turned by {turn:+.1f} degrees"
        return excess, complaint

    def _light(self) -> tuple[float, str]:
        assert self._spec.light
        brightness = median(self._brightness)
        excess = abs(math.log(brightness)) / (LIGHT_LIMIT + SPREADS * self._spec.light.spread)
        direction = "brighter" if brightness > 1 else "darker"
        return excess, f"pictures are {abs(brightness - 1):.0%} {direction} than in training"
