"""JPEG, through a decoder that reports damage. OpenCV fills in what is missing, without a word."""

import re
from collections.abc import Callable

import simplejpeg

from edged.arrays import Array
from edged.errors import BadInput
from edged.pictures.frame import require_within_limit
from edged.pictures.orientation import EXIF_START, exif_orientation, upright

START, END = b"\xff\xd8", b"\xff\xd9"
START_OF_SCAN, APPLICATION_1 = 0xDA, 0xE1
# Metadata that says nothing of the pixels: the application segments other than Adobe's, and comments.
METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}
MARKER = re.compile(rb"\xff[\xc0-\xfe]")
# libjpeg's words for pixels that are missing or wrong.
DAMAGE = re.compile(r"[Pp]remature end|bad (Huffman|arithmetic) code|instead of RST|extraneous bytes")
PADDING = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
# Cameras round a frame's length up with a few bytes of any value.
MAX_ODD_PADDING = 16


def decode_picture(data: bytes, opencv: Callable[[bytes], Array | None]) -> Array | None:
    """Grey or BGR, and upright. Kinds that the strict decoder does not know are left to `opencv`."""
    plain, exif = _without_metadata(data)
    try:
        pixels = _decode_strictly(plain)
    except ValueError as error:
        if DAMAGE.search(str(error)):
            raise BadInput(f"not a whole JPEG picture ({error})") from None
        return opencv(data)
    return upright(pixels[..., 0] if pixels.shape[2] == 1 else pixels, exif_orientation(exif))


def _decode_strictly(data: bytes) -> Array:
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    require_within_limit(int(height) * int(width))
    if colours in ("CMYK", "YCCK"):
        raise ValueError(colours)
    wanted = "GRAY" if colours == "Gray" else "BGR"
    try:
        pixels: Array = simplejpeg.decode_jpeg(data, wanted)
    except ValueError as error:
        if not (padding := PADDING.search(str(error))):
            raise
        if int(padding[1]) <= MAX_ODD_PADDING:
            pixels = simplejpeg.decode_jpeg(data, wanted, strict=False)
        else:  # a picture that was cut short and filled up with zeros does not decode without them
            pixels = simplejpeg.decode_jpeg(data.rpartition(END)[0].rstrip(b"\0") + bytes(2) + END, wanted)
    return pixels


def _without_metadata(data: bytes) -> tuple[bytes, bytes]:
    """The picture, and its EXIF block. The decoder stops at its first complaint, and cameras write odd headers."""
    kept, exif, position = [START], b"", len(START)
    while marker := MARKER.search(data, position):
        start, kind = marker.start(), marker[0][1]
        if kind == START_OF_SCAN:
            return b"".join([*kept, memoryview(data)[start:]]), exif
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if kind not in METADATA:
            kept.append(data[start:position])
        elif kind == APPLICATION_1 and not exif and data.startswith(EXIF_START, start + 4):
            exif = data[start + 4 : position]
    return data, exif
