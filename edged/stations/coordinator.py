"""Exactly one verdict for each part: from its findings if they come in time, and `not_inspected` otherwise."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from edged.codes import Code, Refusal
from edged.model.finding import Finding, combine
from edged.stations.part import OVERLOADED, Inspection, Part, Recipe, Stage

MAX_OPEN = 2000
# Giving up this long before the deadline lets the verdict itself be on time.
MARGIN_S = 0.002
STOPPING = Refusal(Code.DAEMON_STOPPING, "daemon stopping")


class Coordinator:
    def __init__(self, recipe: Recipe, deadline: float, on_decided: Callable[[Part, Finding], None]) -> None:
        self.recipe, self.deadline = recipe, deadline
        """For the parts that come from now on."""
        self._on_decided = on_decided
        self._loop = asyncio.get_running_loop()
        self._timers: dict[Part, asyncio.TimerHandle] = {}
        self._numbers = itertools.count(1)
        self._stopped = False

    def __len__(self) -> int:
        return len(self._timers)

    def __iter__(self) -> Iterator[Part]:
        """The open parts."""
        return iter(self._timers)

    def new_part(self, part_id: str | None = None, recipe: Recipe | None = None) -> Part:
        """Parts that bring no id are numbered. Unlike the other methods, any thread may call this."""
        recipe = recipe or self.recipe
        views = {view: Inspection() for view in recipe.models}
        return Part(str(next(self._numbers)) if part_id is None else part_id, recipe, views)

    def open(self, part: Part, started: float) -> bool:
        """The part's deadline counts from `started`. False if the part is closed, or had to be answered at once."""
        if part.stage is Stage.WAITING:
            part.stage, part.started, part.due = Stage.OPEN, started, started + self.deadline
            self._timers[part] = self._loop.call_at(part.due - MARGIN_S, self._decide, part)
            if self._stopped:
                self._dismiss(part)
            elif len(self._timers) > MAX_OPEN:
                self.refuse(part, OVERLOADED)
            elif part.recipe.refusal:
                self.refuse(part, part.recipe.refusal)
        return part.stage is Stage.OPEN

    def report(self, part: Part, view: str, finding: Finding) -> None:
        """Only the first finding of a view counts, and only if it is in time."""
        if part.stage is not Stage.OPEN or part.views[view].finding is not None:
            return
        in_time = self._loop.time() <= part.due - MARGIN_S
        if in_time or finding.verdict == "not_inspected":
            part.views[view].finding = finding
        if not in_time or all(inspection.finding for inspection in part.views.values()):
            self._decide(part)

    def refuse(self, part: Part, refusal: Refusal) -> None:
        """Decides now, with this for every view that has no finding."""
        if part.stage is Stage.OPEN:
            for inspection in part.views.values():
                inspection.refusal = refusal
            self._decide(part)

    def withdraw(self, part: Part) -> None:
        """Only for a part that can wait: it gets no verdict now."""
        assert part.can_wait
        self._close(part)

    def stop(self) -> None:
        self._stopped = True
        for part in list(self._timers):
            self._dismiss(part)

    def _dismiss(self, part: Part) -> None:
        if part.can_wait:
            self.withdraw(part)
        else:
            self.refuse(part, STOPPING)

    def _close(self, part: Part) -> None:
        part.stage = Stage.CLOSED
        if timer := self._timers.pop(part, None):
            timer.cancel()

    def _decide(self, part: Part) -> None:
        self._close(part)
        views = {name: _finding_of(part, name) for name in part.views}
        finding = combine(views.values())
        if len(views) > 1:
            reason = finding.reason and f"{finding.reason} (view {finding.view})"
            finding = replace(finding, views=views, reason=reason)
        self._on_decided(part, finding)


def _finding_of(part: Part, view: str) -> Finding:
    finding = part.views[view].finding or Finding.refused(part.views[view].refusal)
    if finding.threshold is None:
        finding = replace(finding, threshold=part.recipe.models[view].calibration.threshold)
    return finding if finding.view == view else replace(finding, view=view)
