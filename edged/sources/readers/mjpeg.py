"""An HTTP camera that sends JPEG after JPEG.

FFmpeg would fill a frame that was cut short from the one before, and squeeze one of another size, without a word.
"""

import http.client
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator

from edged.errors import BadInput
from edged.pictures.frame import Frame
from edged.pictures.jpeg import END as JPEG_END
from edged.pictures.jpeg import START as JPEG_START
from edged.pictures.reading import decode_pixels
from edged.sources.readers.arrival_clock import ArrivalClock
from edged.sources.readers.stream import read_stream
from edged.sources.shot import CameraError, Shot, bad_frame
from edged.tls import client_context

MAX_FRAME_BYTES = 200_000_000
CHUNK = 1 << 20


def read_address(url: str) -> Iterator[Shot | None]:
    """Any other kind of stream goes to OpenCV."""
    if not url.lower().startswith("http"):
        return read_stream(url)
    response = _open(url)
    if response.headers.get_content_maintype() != "multipart":
        response.close()
        return read_stream(url)
    return _shots(response, response.headers.get_boundary())


def split_parts(read: Callable[[], bytes], boundary: str | None) -> Iterator[bytes]:
    """Each part's body, as soon as it is there. A part that stops early ends at the next boundary."""
    marker, buffer = (boundary or "").lstrip("-").encode(), b""
    while chunk := read():
        buffer += chunk
        while found := _first_part(buffer, marker):
            body, buffer = found
            yield body
        if len(buffer) > MAX_FRAME_BYTES:
            raise CameraError(f"a frame is over the limit of {MAX_FRAME_BYTES:,} bytes")


def _first_part(buffer: bytes, marker: bytes) -> tuple[bytes, bytes] | None:
    if (start := buffer.find(JPEG_START)) < 0:
        return None
    headers = [line.partition(b":") for line in buffer[:start].lower().splitlines()]
    lengths = [value.strip() for name, _, value in headers if name.strip() == b"content-length"]
    end = start + int(lengths[-1]) if lengths and lengths[-1].isdigit() and len(lengths[-1]) < 12 else None
    following = _next_boundary(buffer, marker, start)
    if end is not None and start < end <= len(buffer) and not 0 <= following < end:
        return buffer[start:end], buffer[end:]
    if following >= 0:
        return buffer[start:following].rstrip(b"\r\n"), buffer[following:]
    # With no length given, waiting for the next boundary would make each frame seem a whole period younger.
    if end is None and buffer.rstrip(b"\r\n").endswith(JPEG_END) and buffer.count(JPEG_END) >= buffer.count(JPEG_START):
        return buffer[start:].rstrip(b"\r\n"), b""
    return None


def _next_boundary(buffer: bytes, marker: bytes, start: int) -> int:
    """Where it begins, or -1."""
    if not marker:
        return -1
    if (position := buffer.find(b"\n--" + marker, start)) >= 0:
        return position
    # Some cameras put the two dashes into the boundary's name, or leave them out of the stream.
    return buffer.find(b"\n" + marker + b"\r", start)


def _open(url: str) -> http.client.HTTPResponse:
    scheme, _, rest = url.partition("://")
    credentials, _, place = rest.rpartition("@")  # the last @, because people leave one in a password unescaped
    address, passwords = f"{scheme}://{place}", urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if credentials:
        user, _, password = (urllib.parse.unquote(part) for part in credentials.partition(":"))
        passwords.add_password(None, address, user, password)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=client_context()),
        urllib.request.HTTPBasicAuthHandler(passwords),
        urllib.request.HTTPDigestAuthHandler(passwords),
    )
    try:
        response: http.client.HTTPResponse = opener.open(address)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CameraError(f"it does not open: {error}") from None
    return response


def _shots(response: http.client.HTTPResponse, boundary: str | None) -> Iterator[Shot | None]:
    yield None
    clock = ArrivalClock()
    for body in split_parts(lambda: clock.timed(lambda: response.read1(CHUNK)), boundary):
        arrived = clock.captured()
        try:
            yield Shot(Frame(decode_pixels(body)), arrived)
        except BadInput:
            yield bad_frame(arrived, "frame damaged in transfer")
    raise CameraError("the stream ended")
