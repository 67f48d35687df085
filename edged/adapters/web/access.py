"""Who may see pictures and change things, and what keeps other sites in the same browser out."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Response, abort, request

from edged.config.loading import read_secret
from edged.config.schema import HttpConfig
from edged.errors import BadInput

MIN_TOKEN_LENGTH = 16
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def read_token(config: HttpConfig) -> str | None:
    if config.token_file is None:
        return None
    token = read_secret(config.token_file).strip()
    if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise BadInput(f"http.token_file: a token is one line of at least {MIN_TOKEN_LENGTH} ASCII characters")
    return token


def guard(token: str | None) -> None:
    """Aborts the current request unless it is allowed."""
    # Without a token only this PC is trusted, and a site that points its own name at 127.0.0.1 is not it.
    if token is None and not _is_local_name(request.host):
        abort(403, "Open this page as localhost or 127.0.0.1, or set http.token_file")
    if not request.path.startswith("/api/"):
        return
    origin = request.headers.get("Origin")
    foreign = origin is not None and origin.partition("://")[2] != request.host
    site = request.headers.get("Sec-Fetch-Site")
    if site not in ("same-origin", "none") and (site or foreign):
        abort(403, "Requests from other sites are refused")
    offered = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if token is not None and not hmac.compare_digest(offered.encode(), token.encode()):
        abort(401, "The token is missing or wrong")


def add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _is_local_name(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
