"""All the routes: the page's files, metrics and health here, and the API from its three modules."""

import sqlite3
from collections.abc import Callable

from flask import Flask, Response, request
from prometheus_client.exposition import choose_encoder
from werkzeug.exceptions import HTTPException

from edged.adapters.adapter import LineAccess
from edged.adapters.web import access
from edged.adapters.web.live import Observed, live_routes
from edged.adapters.web.marks import mark_routes
from edged.adapters.web.records import record_routes
from edged.errors import BadInput, EdgedError
from edged.storage.evidence import Evidence


def make_app(line: LineAccess, observed: Observed, token: Callable[[], str | None]) -> Flask:
    """Its requests run on the server's threads, and only read what the event loop keeps."""
    app = Flask(__name__)
    app.before_request(lambda: access.guard(token()))
    app.after_request(access.add_headers)
    store = Evidence(line.config.evidence_dir)
    for routes in (live_routes(line, observed), record_routes(line, store), mark_routes(line, store)):
        app.register_blueprint(routes, url_prefix="/api")

    @app.errorhandler(HTTPException)
    @app.errorhandler(EdgedError)
    @app.errorhandler(OSError)
    @app.errorhandler(sqlite3.Error)
    def explain(error: Exception) -> tuple[dict[str, object], int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        if isinstance(error, OSError):
            return {"error": f"The line PC cannot use {error.filename or 'its disk'}: {error.strerror}"}, 507
        return {"error": str(error)}, 409 if isinstance(error, BadInput) else 507

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/metrics")
    def metrics() -> Response:
        encoder, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encoder(line.metrics.registry), content_type=content_type)

    @app.get("/healthz")
    def health() -> tuple[dict[str, object], int]:
        ready = {name: station.state.ready for name, station in line.stations.items()}
        ok = bool(ready) and all(ready.values()) and line.is_healthy()
        return {"ok": ok, "stations": ready, **line.summary()}, 200 if ok else 503

    return app
