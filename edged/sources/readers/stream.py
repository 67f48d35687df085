"""Network streams, through OpenCV."""

import os
import time
from collections.abc import Iterator

import cv2

from edged.pictures.frame import Frame
from edged.sources.readers.arrival_clock import ArrivalClock
from edged.sources.readers.decoder_damage import DamageWatch
from edged.sources.shot import CameraError, Shot, StreamClock, bad_frame

# The daemon decides when silence has lasted too long, so OpenCV's own limits are put out of reach.
NEVER_S = 2_000_000
# What the demuxer buffered while it probed the stream comes in a rush, and its age is unknown.
SETTLE_S = 0.5


def read_stream(url: str) -> Iterator[Shot | None]:
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp|flags;low_delay|analyzeduration;500000")
    # With more than one thread the decoder holds frames back.
    settings = [cv2.CAP_PROP_READ_TIMEOUT_MSEC, NEVER_S * 1000, cv2.CAP_PROP_N_THREADS, 1]
    # A stream over HTTP may have no timestamps. FFmpeg then invents them at 25 a second, whatever the camera's rate.
    clock = StreamClock() if url.lower().startswith("rtsp") else None
    watch = DamageWatch()
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, settings)
    if not capture.isOpened():
        raise CameraError("it does not open")
    yield None
    settled = time.monotonic() + SETTLE_S
    arrivals = ArrivalClock()
    while arrivals.timed(capture.grab):
        now = time.monotonic()
        captured = clock.captured(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, now) if clock else arrivals.captured()
        decoded, pixels = capture.retrieve()
        whole = not watch.is_damaged(capture) and decoded
        if watch.size_changed:
            raise CameraError("the stream has changed its size")  # opening it again gives the new one
        if now >= settled:
            yield Shot(Frame(pixels), captured) if whole else bad_frame(captured, "frame damaged")
    raise CameraError("the stream ended")
