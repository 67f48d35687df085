"""What the page remembers of each station's verdicts, in bounded space. It starts empty with the daemon."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple, get_args

from edged.model.finding import MAIN_VIEW, WORST_FIRST, Finding, Outcome
from edged.verdict import Verdict

RECENT_PARTS, RECENT_MINUTES, RECENT_REJECTS = 200, 12 * 60, 50


@dataclass
class Seen:
    verdict: Verdict
    entry: int
    """Its id in the journal."""
    at: float
    """On the monotonic clock."""
    drawn_views: list[dict[str, object]] | None = None
    """Kept once a page has asked for them."""

    @property
    def age(self) -> float:
        return time.monotonic() - self.at


class Reject(NamedTuple):
    """It holds no frame, so many can be kept."""

    entry: int
    part_id: str
    verdict: Outcome
    kind: str | None
    reason: str | None
    captured_at: float
    at: float
    """On the monotonic clock."""


class Setup(NamedTuple):
    """Scores can be compared only within one of these."""

    recipe: str
    model: str
    threshold: float | None


class Point(NamedTuple):
    """One part in a chart, or all the parts of one minute."""

    at: float
    verdict: Outcome
    """The worst."""
    lowest: float | None
    highest: float | None
    latency: float
    """The longest."""
    setup: Setup

    def joined(self, later: Point) -> Point:
        scores = [score for score in (self.lowest, self.highest, later.highest) if score is not None]
        worst = min(self.verdict, later.verdict, key=WORST_FIRST.index)
        longest = max(self.latency, later.latency)
        return Point(self.at, worst, min(scores, default=None), max(scores, default=None), longest, self.setup)


class Series:
    """One view's scores."""

    def __init__(self) -> None:
        self.parts: deque[Point] = deque(maxlen=RECENT_PARTS)
        self.minutes: deque[Point] = deque(maxlen=RECENT_MINUTES)

    def add(self, point: Point) -> None:
        self.parts.append(point)
        last = self.minutes[-1] if self.minutes else None
        if last and last.at // 60 == point.at // 60 and last.setup == point.setup:
            self.minutes[-1] = last.joined(point)
        else:
            self.minutes.append(point)


class History:
    """The event loop adds to it, and the server's threads read it."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(get_args(Outcome), 0)
        self.latest: Seen | None = None
        self.last_reject: Seen | None = None
        self.rejects: deque[Reject] = deque(maxlen=RECENT_REJECTS)
        self.series: defaultdict[str, Series] = defaultdict(Series)
        """By view."""

    def add(self, verdict: Verdict, entry: int) -> None:
        finding, now = verdict.finding, time.monotonic()
        seen = Seen(verdict, entry, now)
        self.counts[finding.verdict] += 1
        if finding.verdict != "pass":
            self.last_reject = seen
            self.rejects.append(
                Reject(entry, verdict.part_id, finding.verdict, finding.kind, finding.reason, verdict.captured_at, now)
            )
        if not verdict.replayed:
            self.latest = seen
            for view, own in findings_by_view(finding).items():
                setup = Setup(verdict.recipe, verdict.view_models.get(view, verdict.model), own.threshold)
                self.series[view].add(
                    Point(verdict.captured_at, own.verdict, own.score, own.score, verdict.latency, setup)
                )


def findings_by_view(finding: Finding) -> dict[str, Finding]:
    return dict(finding.views) or {MAIN_VIEW: finding}
