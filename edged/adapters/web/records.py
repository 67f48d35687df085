"""The API that finds kept parts and shows their pictures."""

import threading
from dataclasses import replace

from flask import Blueprint, Response, abort, request
from pydantic import TypeAdapter, ValidationError

from edged.adapters.adapter import LineAccess
from edged.adapters.web.disk import uses_disk
from edged.adapters.web.pictures import describe_view
from edged.errors import first_problem
from edged.model.heat import for_display, overlay
from edged.pictures.reading import read_pixels
from edged.pictures.writing import encode
from edged.production import part_search
from edged.production.summary import reading_journal
from edged.storage.evidence import Evidence, Record
from edged.storage.evidence_query import Query

MAX_FOUND = 50
# So many passes on each side of a part are searched for a good one to show beside it.
GOOD_PART_CANDIDATES = 5
THUMBNAIL_SIDE, USUAL_SIDE = 320, 1600
RECORD = "/records/<int(max=4611686018427387904):id_>"
_QUERY = TypeAdapter(Query)


def record_routes(line: LineAccess, store: Evidence) -> Blueprint:
    routes = Blueprint("records", __name__)
    # A page of thumbnails of large frames must not take every core from the models.
    drawing = threading.Lock()

    @routes.get("/records")
    @uses_disk
    def records() -> list[dict[str, object]]:
        return [describe_record(record) for record in store.find(_asked_query(), MAX_FOUND)]

    @routes.get("/queue")
    @uses_disk
    def queue() -> dict[str, object]:
        query = _asked_query()
        found = store.find(query, MAX_FOUND + 1)
        whole = replace(query, before_id=None)
        newer_count, beyond_newer_page = 0, []
        if query.before_id:
            newer = replace(whole, after_id=query.before_id - 1)
            newer_count = store.count(newer)
            # The page of newer parts ends just before this one begins.
            beyond_newer_page = store.find(newer, MAX_FOUND + 1, oldest_first=True)[MAX_FOUND:]
        return {
            "records": [describe_record(record) for record in found[:MAX_FOUND]],
            "total": store.count(whole),
            "newer": newer_count,
            "newer_before_id": beyond_newer_page[0].id if beyond_newer_page else None,
            "older_before_id": found[MAX_FOUND - 1].id if len(found) > MAX_FOUND else None,
        }

    @routes.get("/choices")
    @uses_disk
    def choices() -> dict[str, object]:
        query = _asked_query()
        stations, kinds = store.stations_and_kinds(query)
        for name, station in list(line.stations.items()):
            if query.station in (None, name):
                kinds.update(station.state.kinds)
        return {"stations": sorted({*stations, *line.stations}), "kinds": sorted(kinds, key=str.casefold)}

    @routes.get("/search")
    @uses_disk
    def search() -> dict[str, object]:
        query = _asked_query()
        if query.part_id is None:
            abort(400, "Give a part_id")
        found = store.find(query, MAX_FOUND)
        verdicts, since = [], None
        with reading_journal(line.config.outbox_file) as journal:
            if journal:
                since = part_search.history_start(journal)
                verdicts = part_search.verdicts_of(journal, query.part_id, query.entry, MAX_FOUND)
        kept = {(record.verdict["boot"], record.verdict["seq"], record.verdict["station"]) for record in found}
        return {
            "records": [describe_record(record) for record in found],
            "not_kept": [one for one in verdicts if (one["boot"], one["seq"], one["station"]) not in kept],
            "history_since": since,
            "pass_every": line.config.evidence.pass_every,
        }

    @routes.get(RECORD)
    @uses_disk
    def one_record(id_: int) -> dict[str, object]:
        record, query = require_record(store, id_), _asked_query()
        older = store.find(replace(query, before_id=id_), 1)
        newer = store.find(replace(query, before_id=None, after_id=id_), 1, oldest_first=True)
        good_part = _good_part_near(store, record)
        return {
            **describe_record(record),
            "views": [
                describe_view(name, record.finding_of(name), view.heat) | {"has_frame": bool(view.files)}
                for name, view in record.views.items()
            ],
            "shown_view": record.shown_view,
            "older_id": older[0].id if older else None,
            "newer_id": newer[0].id if newer else None,
            "good_part": good_part and {"id": good_part.id, "part_id": good_part.verdict["part_id"]},
        }

    @routes.get(f"{RECORD}/picture")
    @uses_disk
    def picture(id_: int) -> Response:
        record = require_record(store, id_)
        view = request.args.get("view", record.shown_view)
        files, heat = record.views.get(view, ([], None))
        if not files:
            abort(404, "No frame of this part was kept")
        side = _asked_side()
        with drawing:
            pixels = read_pixels(files[0])
            if "plain" in request.args:
                drawn = for_display(pixels, side)
            else:
                drawn = overlay(pixels, heat, record.finding_of(view)["regions"], side)
            return Response(encode(drawn, ".jpg"), content_type="image/jpeg")

    return routes


def require_record(store: Evidence, id_: int) -> Record:
    return store.get(id_) or abort(404, "This record is no longer kept")


def describe_record(record: Record) -> dict[str, object]:
    label, kind = record.mark or (None, None)
    has_frame = any(view.files for view in record.views.values())
    own = {"id": record.id, "label": label, "label_kind": kind, "has_frame": has_frame, "shadow": record.shadow}
    return record.verdict | own


def _asked_side() -> int | None:
    """None for the frame's own size."""
    if "full" in request.args:
        return None
    return THUMBNAIL_SIDE if "small" in request.args else USUAL_SIDE


def _asked_query() -> Query:
    try:
        return _QUERY.validate_python(request.args.to_dict())
    except ValidationError as error:
        abort(400, first_problem(error))


def _good_part_near(store: Evidence, record: Record) -> Record | None:
    """A pass of the same product that nobody doubts, from as close before it as there is, or else from after it."""
    passes = Query(station=record.verdict["station"], recipe=record.verdict["recipe"], verdict="pass")
    before, after = replace(passes, before_id=record.id), replace(passes, after_id=record.id)
    for side in (before, after):
        for other in store.find(side, GOOD_PART_CANDIDATES, oldest_first=side is after):
            is_doubted = other.mark.label == "defective" if other.mark else other.shadow is not None
            if other.files and not is_doubted:
                return other
    return None
