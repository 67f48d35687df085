"""The API of the line's screen and a station's screen. Only the totals come from the disk."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from flask import Blueprint, Response, abort, request

from edged.adapters.adapter import LineAccess
from edged.adapters.web.disk import uses_disk
from edged.adapters.web.history import History, Point, Seen, findings_by_view
from edged.adapters.web.pictures import as_data_url, describe_view
from edged.adapters.web.snapshots import Snapshots
from edged.adapters.web.troubles import in_words
from edged.model.heat import for_display
from edged.model.pixels import size_of
from edged.production.spans import MIDNIGHT, period_at
from edged.production.summary import by_station, reading_journal
from edged.production.sums import sum_totals
from edged.stations.interface import LINE_CONDITIONS, Condition, StationControl
from edged.verdict import Verdict

PICTURE_SIDE = 720
# For this long a reject counts as new, and stands out.
NEW_REJECT_S = 4.0


@dataclass
class Observed:
    """What the adapter has noted for the page."""

    histories: dict[str, History] = field(default_factory=dict)
    not_ready_since: dict[str, float] = field(default_factory=dict)
    no_broker_since: float | None = None

    def history_of(self, station: str) -> History:
        return self.histories.get(station) or History()


def live_routes(line: LineAccess, observed: Observed) -> Blueprint:
    routes = Blueprint("live", __name__)
    # Apart, so that neither a large frame nor a slow disk holds up the word of trouble.
    states, parts, charts, totals = Snapshots(0.01), Snapshots(0.015), Snapshots(0.003), Snapshots(0.005)

    def history_of(name: str) -> History:
        return observed.history_of(name) if name in line.stations else abort(404, f"This line has no station “{name}”")

    @routes.get("/live")
    def live() -> Response:
        return states.answer("line", lambda: _describe_line(line, observed))

    @routes.get("/stations/<name>/parts")
    def last_parts(name: str) -> Response:
        return parts.answer(name, lambda: _describe_parts(history_of(name)))

    @routes.get("/stations/<name>/charts")
    def chart_points(name: str) -> Response:
        by_minute = request.args.get("by") == "minute"
        return charts.answer((name, by_minute), lambda: _describe_charts(history_of(name), by_minute=by_minute))

    @routes.get("/totals")
    @uses_disk
    def shift_totals() -> Response:
        return totals.answer("shift", lambda: _describe_shift(line))

    return routes


def _describe_line(line: LineAccess, observed: Observed) -> dict[str, object]:
    stations, summary = dict(line.stations), line.summary()
    shared = {
        name: condition
        for station in stations.values()
        for name, condition in station.state.conditions.items()
        if name in LINE_CONDITIONS
    }
    if observed.no_broker_since:
        shared["no_broker"] = Condition(f"{summary['outbox']:,} messages are waiting", observed.no_broker_since)
    return {
        "line": line.config.line,
        **summary,
        "now": time.time(),
        "keeps_evidence": line.config.evidence.enabled,
        "troubles": in_words(shared),
        "stations": [_describe_station(station, observed) for station in stations.values()],
    }


def _describe_station(station: StationControl, observed: Observed) -> dict[str, object]:
    state, details, history = station.state, station.details_now, observed.history_of(station.state.name)
    conditions = {name: one._replace(detail=details.get(name) or one.detail) for name, one in state.conditions.items()}
    troubles = {name: one for name, one in conditions.items() if name not in LINE_CONDITIONS}
    if not state.ready and not troubles:
        troubles["not_ready"] = Condition("no part is inspected", observed.not_ready_since.get(state.name, time.time()))
    latest, reject, now = history.latest, history.last_reject, time.monotonic()
    return {
        **state.fields(),
        "name": state.name,
        "conditions": {name: condition.detail for name, condition in conditions.items()},
        "troubles": in_words(troubles),
        "counts": dict(history.counts),
        "threshold": state.threshold,
        "deadline_ms": round(1000 * state.deadline, 3),
        "shadow": state.shadow,
        "latest": latest and _in_brief(latest),
        "last_reject": reject and _in_brief(reject),
        "new_rejects": sum(now - one.at < NEW_REJECT_S for one in history.rejects.copy()),
    }


def _in_brief(seen: Seen) -> dict[str, object]:
    verdict, finding = seen.verdict, seen.verdict.finding
    return {
        "entry": seen.entry,
        "part_id": verdict.part_id,
        "verdict": finding.verdict,
        "kind": finding.kind,
        "reason": finding.reason,
        "captured_at": verdict.captured_at,
        "age_s": round(seen.age, 2),
    }


def _describe_parts(history: History) -> dict[str, object]:
    latest, reject = history.latest, history.last_reject
    return {
        "latest": latest and _with_pictures(latest),
        "last_reject": reject and _with_pictures(reject),
        "rejects": [one._asdict() for one in reversed(history.rejects.copy())],
    }


def _with_pictures(seen: Seen) -> dict[str, object]:
    """Pictures travel with their verdict, so that no page shows one part's picture under another's verdict."""
    if seen.drawn_views is None:
        seen.drawn_views = [_draw_view(seen.verdict, name) for name in findings_by_view(seen.verdict.finding)]
    return {**_in_brief(seen), "views": seen.drawn_views}


def _draw_view(verdict: Verdict, name: str) -> dict[str, object]:
    finding = verdict.finding.of_view(name)
    view = describe_view(name, finding.fields(), finding.heat)
    if frame := verdict.frames.get(name):
        width, height = size_of(frame.pixels)
        url = as_data_url(for_display(frame.pixels, PICTURE_SIDE), "jpeg")
        view["frame"] = {"href": url, "width": width, "height": height}
    return view


def _describe_charts(history: History, *, by_minute: bool) -> Mapping[str, object]:
    """For each view, its points in runs that share a recipe, a model and a threshold."""
    charts = {}
    for view, series in history.series.copy().items():
        points = (series.minutes if by_minute else series.parts).copy()
        runs = groupby(points, key=lambda point: point.setup)
        charts[view] = [{**setup._asdict(), "points": [_as_row(point) for point in own]} for setup, own in runs]
    return charts


def _as_row(point: Point) -> list[object]:
    return [point.at, point.verdict, point.lowest, point.highest, round(1000 * point.latency, 2)]


def _describe_shift(line: LineAccess) -> dict[str, object]:
    """A line with no shifts counts by the day."""
    span = period_at(line.config.shifts or MIDNIGHT, time.time())
    with reading_journal(line.config.outbox_file) as journal:
        amounts = sum_totals(journal, span).amounts if journal else {}
    return {"is_shift": bool(line.config.shifts), "since": span.since, "stations": by_station(amounts, line.stations)}
