"""The routes."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Protocol, get_args

from flask import Flask, Response, abort, request
from prometheus_client.exposition import choose_encoder
from werkzeug.exceptions import HTTPException

from edged.config.schema import LineConfig
from edged.errors import BadInput
from edged.model.heat import overlay
from edged.outputs.bundle import Outputs
from edged.outputs.evidence import Query, Record
from edged.outputs.review import Label, keep_reviewed
from edged.pictures.reading import read_pixels
from edged.pictures.writing import encode
from edged.stations.station import Station
from edged.web import access
from edged.web.live import Snapshot, describe

RECENT_REJECTS = 8
MAX_FOUND = 50
THUMBNAIL_SIDE, FULL_SIDE = 200, 1600


class ServedLine(Protocol):
    @property
    def config(self) -> LineConfig: ...
    @property
    def stations(self) -> Mapping[str, Station]: ...
    @property
    def outputs(self) -> Outputs: ...
    @property
    def token(self) -> str | None: ...
    def is_healthy(self) -> bool: ...


def make_app(line: ServedLine) -> Flask:
    app = Flask(__name__)
    app.before_request(lambda: access.guard(line.token))
    app.after_request(access.add_headers)
    store = line.outputs.evidence.store
    snapshot = Snapshot(lambda: json.dumps(_describe_line(line)))

    def find_record(id_: int) -> Record:
        return store.get(id_) or abort(404, "This record is no longer kept")

    @app.errorhandler(HTTPException)
    @app.errorhandler(BadInput)
    @app.errorhandler(OSError)
    @app.errorhandler(sqlite3.Error)
    def explain(error: Exception) -> tuple[dict[str, object], int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        return {"error": str(error)}, 409 if isinstance(error, BadInput) else 507

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/metrics")
    def metrics() -> Response:
        encoder, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encoder(line.outputs.metrics.registry), content_type=content_type)

    @app.get("/healthz")
    def health() -> tuple[dict[str, object], int]:
        ready = {name: station.status.ready for name, station in line.stations.items()}
        ok = bool(ready) and all(ready.values()) and line.is_healthy()
        return {
            "ok": ok,
            "stations": ready,
            "mqtt_connected": line.outputs.mqtt.connected,
        }, 200 if ok else 503

    @app.get("/api/live")
    def live() -> Response:
        return Response(snapshot.get(), content_type="application/json")

    @app.get("/api/records")
    def records() -> list[dict[str, object]]:
        query = Query(station=request.args.get("station"), part_id=request.args.get("part_id"))
        return [_describe_record(record) for record in store.find(query, MAX_FOUND)]

    @app.get("/api/records/<int(max=4611686018427387904):id_>/picture")
    def picture(id_: int) -> Response:
        record = find_record(id_)
        pixels = read_pixels(record.files[0]) if record.files else abort(404, "This part had no frame")
        heat, regions = (None, []) if "plain" in request.args else (record.heat, record.verdict["regions"])
        side = THUMBNAIL_SIDE if "small" in request.args else FULL_SIDE
        return Response(encode(overlay(pixels, heat, regions, side), ".jpg"), content_type="image/jpeg")

    @app.post("/api/records/<int(max=4611686018427387904):id_>/label")
    def label(id_: int) -> dict[str, object]:
        body = request.get_json()  # insists on application/json, which a form on another site cannot send
        if not isinstance(body, dict) or body.get("label") not in get_args(Label):
            abort(400, 'Send {"label": "good"} or {"label": "defective"}')
        folder = keep_reviewed(line.config.reviewed_dir, find_record(id_), body["label"])
        store.set_label(id_, body["label"])
        return {"label": body["label"], "folder": str(folder)}

    return app


def _describe_line(line: ServedLine) -> dict[str, object]:
    return {
        "line": line.config.line,
        "mqtt_connected": line.outputs.mqtt.connected,
        "outbox": len(line.outputs.outbox),
        "stations": [{**describe(station), "rejects": _rejects(line, name)} for name, station in line.stations.items()],
    }


def _rejects(line: ServedLine, station: str) -> list[dict[str, object]]:
    try:
        found = line.outputs.evidence.store.find(Query(station, rejects_only=True), RECENT_REJECTS)
    except (OSError, sqlite3.Error, BadInput):  # the station's `storage` condition says so
        return []
    return [_describe_record(record) for record in found]


def _describe_record(record: Record) -> dict[str, object]:
    return {**record.verdict, "id": record.id, "label": record.label, "has_frame": bool(record.files)}
