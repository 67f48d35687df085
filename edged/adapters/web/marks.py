"""The API that marks kept parts, and gives the marked frames for training."""

import contextlib
import sqlite3
import threading
from typing import Any, get_args

from flask import Blueprint, Response, abort, request

from edged.adapters.adapter import LineAccess
from edged.adapters.web.disk import take_place, uses_disk
from edged.adapters.web.records import RECORD, require_record
from edged.storage.evidence import Evidence, Label, Mark
from edged.storage.evidence_query import Query
from edged.storage.review import checked_kind, keep_reviewed
from edged.storage.review_zip import count_reviewed, zip_in_pieces

HOW_TO_MARK = 'Send {"label": "good"}, {"label": "defective"} with or without a "kind", or {"label": null}'


def mark_routes(line: LineAccess, store: Evidence) -> Blueprint:
    routes = Blueprint("marks", __name__)
    # Two people may mark one part at once, and its files and its record must end up the same.
    marking = threading.Lock()

    @routes.post(f"{RECORD}/label")
    @uses_disk
    def set_mark(id_: int) -> dict[str, object]:
        body = request.get_json()  # insists on application/json, which a form on another site cannot send
        mark, root = _in_known_spelling(_read_mark(body), store), line.config.reviewed_dir
        with marking:
            record = require_record(store, id_)
            # Records are numbered from 1 again after someone has cleared the evidence.
            if any(body.get(key, record.verdict[key]) != record.verdict[key] for key in ("boot", "seq")):
                abort(404, "This record is no longer kept")
            if "replaces" in body and record.mark not in (mark, _read_mark(body["replaces"])):
                abort(409, "Someone else has changed this part's mark: open the part to see it")
            try:
                folder = keep_reviewed(root, record, mark)
                store.set_mark(id_, mark)
            except OSError, sqlite3.Error:
                with contextlib.suppress(OSError):  # a mark that is reported as not saved must teach nothing
                    keep_reviewed(root, record, record.mark)
                raise
        label, kind = mark or (None, None)
        return {"label": label, "kind": kind, "folder": str(folder)}

    @routes.get("/reviewed")
    @uses_disk
    def reviewed() -> dict[str, int]:
        return count_reviewed(line.config.reviewed_dir)

    @routes.get("/reviewed/<path:product>.zip")
    def download(product: str) -> Response:
        response, root = Response(content_type="application/zip"), line.config.reviewed_dir
        with contextlib.ExitStack() as stack:
            stack.callback(take_place())
            if product not in count_reviewed(root):
                abort(404, "No frames of this product are marked")
            response.response = zip_in_pieces(root / product)
            response.call_on_close(stack.pop_all().close)  # the disk is in use until the last piece has gone
        response.headers.set("Content-Disposition", "attachment", filename=f"{product.replace('/', '-')}-marked.zip")
        return response

    return routes


def _in_known_spelling(mark: Mark | None, store: Evidence) -> Mark | None:
    """`Stain` and `stain` are one kind to training, and one folder on Windows."""
    if mark is None or mark.kind is None:
        return mark
    _, kinds = store.stations_and_kinds(Query())
    spellings = {kind.casefold(): kind for kind in sorted(kinds)}
    return mark._replace(kind=checked_kind(spellings.get(mark.kind.casefold(), mark.kind)))


def _read_mark(body: Any) -> Mark | None:
    if not isinstance(body, dict) or body.get("label", "") not in (*get_args(Label), None):
        abort(400, HOW_TO_MARK)
    label, kind = body["label"], body.get("kind")
    if kind is None:
        return Mark(label) if label else None
    if label != "defective" or not isinstance(kind, str):
        abort(400, HOW_TO_MARK)
    return Mark(label, checked_kind(kind))
