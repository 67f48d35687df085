"""The HTTP server, on threads of its own."""

import asyncio
import logging
import socket
import threading
import time
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from edged.adapters.adapter import Adapter, LineAccess
from edged.adapters.web.access import read_token
from edged.adapters.web.app import make_app
from edged.adapters.web.disk import MAX_DISK_REQUESTS
from edged.adapters.web.history import History
from edged.adapters.web.live import Observed
from edged.background import in_thread
from edged.config.schema import LineConfig
from edged.config.values import Address
from edged.errors import EdgedError
from edged.stations.interface import StationState
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor
from edged.verdict import Verdict

# A request takes a thread only once all of it has come, so a slow client holds up nobody.
SETTINGS: dict[str, Any] = {
    "threads": MAX_DISK_REQUESTS + 4,
    "connection_limit": 400,
    "asyncore_use_poll": True,
    "channel_timeout": 15,
    "cleanup_interval": 5,
    "max_request_header_size": 16_384,
    "max_request_body_size": 16_384,
    "outbuf_overflow": 64_000_000,  # or it would spill a large answer to a disk that may be full
    "log_socket_errors": False,
    "ident": "edged",
}
BROKER_CHECK_S = 1.0

logging.getLogger("waitress.queue").setLevel(logging.ERROR)


class _Server:
    def __init__(self, address: Address, app: Flask) -> None:
        """Listens at once."""
        try:
            listener = socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET)
        except OSError:
            raise EdgedError(f"http.listen: cannot listen on {address}; is another program using it?") from None
        self.address, self.bound = address, Address(address.host, listener.getsockname()[1])
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(app, self._channels, sockets=[listener], **SETTINGS)
        self._thread = threading.Thread(target=self._server.run, name="http", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self._thread.join(1)


class WebAdapter(Adapter):
    def __init__(self, line: LineAccess) -> None:
        super().__init__(line)
        self._observed = Observed()
        self._token: str | None = None
        self._server: _Server | None = None

    async def apply(self, config: LineConfig) -> None:
        token, address = await in_thread(read_token, config.http), config.http.listen
        if self._server is None or self._server.address != address:
            if self._server and self._server.address.port == address.port:
                await self.stop()
            self._token = token or self._token  # no address is open for a moment without its token
            server = _Server(address, make_app(self.line, self._observed, lambda: self._token))
            await self.stop()
            self._server = server
        self._token = token

    async def start(self) -> None:
        self.line.start_task(self._watch_broker())

    async def stop(self) -> None:
        server, self._server = self._server, None
        if server:
            await in_thread(server.stop)

    def on_verdict(self, verdict: Verdict, entry: Entry, cursors: list[Cursor]) -> None:
        histories = self._observed.histories
        if verdict.station not in histories:
            histories[verdict.station] = History()
        histories[verdict.station].add(verdict, entry.id)

    def on_state(self, state: StationState) -> None:
        if state.ready:
            self._observed.not_ready_since.pop(state.name, None)
        else:
            self._observed.not_ready_since.setdefault(state.name, time.time())

    def on_removed(self, station: str) -> None:
        self._observed.histories.pop(station, None)
        self._observed.not_ready_since.pop(station, None)

    def summary(self) -> dict[str, object]:
        return {"page": self._server and f"http://{self._server.bound}/"}

    async def _watch_broker(self) -> None:
        while True:
            await asyncio.sleep(BROKER_CHECK_S)
            if self.line.summary()["mqtt_connected"]:
                self._observed.no_broker_since = None
            elif self._observed.no_broker_since is None:
                self._observed.no_broker_since = time.time()
