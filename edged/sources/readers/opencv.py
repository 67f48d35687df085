"""V4L2 devices and network streams, through OpenCV."""

import os
import time
from collections.abc import Iterator

import cv2

from edged.pictures.frame import Frame
from edged.sources.readers.decoder_damage import DamageWatch
from edged.sources.shot import CameraError, Shot, StreamClock

# The daemon decides when silence has lasted too long, so OpenCV's own limits are put out of reach.
NEVER_S = 2_000_000
# What the demuxer buffered while it probed the stream comes in a rush, and its age is unknown.
SETTLE_S = 0.5


def read_device(path: str) -> Iterator[Shot | None]:
    os.environ["OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT"] = str(NEVER_S)
    if not os.access(path, os.R_OK | os.W_OK):
        raise CameraError(f"{path} is not there, or this user may not open it (group video)")
    capture = cv2.VideoCapture(path, cv2.CAP_V4L2)
    if int(capture.get(cv2.CAP_PROP_FOURCC)) == cv2.VideoWriter.fourcc(*"Y16 "):
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    return _shots(capture, StreamClock(), settle=0)


def read_stream(url: str) -> Iterator[Shot | None]:
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp|flags;low_delay|analyzeduration;500000")
    # With more than one thread the decoder holds frames back.
    settings = [cv2.CAP_PROP_READ_TIMEOUT_MSEC, NEVER_S * 1000, cv2.CAP_PROP_N_THREADS, 1]
    # A stream over HTTP may have no timestamps. FFmpeg then invents them at 25 a second, whatever the camera's rate.
    clock = StreamClock() if url.lower().startswith("rtsp") else None
    watch = DamageWatch()
    return _shots(cv2.VideoCapture(url, cv2.CAP_FFMPEG, settings), clock, SETTLE_S, watch)


def _shots(
    capture: cv2.VideoCapture, clock: StreamClock | None, settle: float, watch: DamageWatch | None = None
) -> Iterator[Shot | None]:
    if not capture.isOpened():
        raise CameraError("it does not open")
    yield None
    settled = time.monotonic() + settle
    while capture.grab():
        now = time.monotonic()
        captured = clock.captured(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, now) if clock else now
        decoded, pixels = capture.retrieve()
        whole = not (watch and watch.is_damaged(capture)) and decoded
        if now >= settled:
            yield Shot(Frame(pixels), captured) if whole else Shot(None, captured, "frame damaged")
    raise CameraError("the stream ended")
