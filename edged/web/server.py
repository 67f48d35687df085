"""The HTTP server, on threads of its own."""

import logging
import threading
from typing import Any

from cheroot import wsgi
from flask import Flask

from edged.config.schema import Address
from edged.errors import EdgedError

THREADS = 4
MAX_REQUEST_BYTES = 16_384
log = logging.getLogger(__name__)


class _Server(wsgi.Server):
    max_request_header_size = MAX_REQUEST_BYTES
    max_request_body_size = MAX_REQUEST_BYTES
    keep_alive_conn_limit = 64

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        log.debug(msg)


class WebServer:
    def __init__(self, address: Address, app: Flask) -> None:
        """Listens at once."""
        self.address = address
        self._server: Any = _Server(tuple(address), app, THREADS, request_queue_size=64, timeout=3, shutdown_timeout=1)
        self._server.expiration_interval = 0.2
        try:
            self._server.prepare()
        except OSError:
            raise EdgedError(f"http.listen: cannot listen on {address}; is another program using it?") from None
        self.bound = Address(address.host, self._server.bind_addr[1])
        threading.Thread(target=self._server.serve, name="http", daemon=True).start()

    def stop(self) -> None:
        self._server.stop()
