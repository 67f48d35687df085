"""A video file or a folder of pictures, played as if a camera were taking them."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from edged.codes import Code, Refusal
from edged.errors import BadInput
from edged.pictures.finding import find_geometry, find_pictures
from edged.pictures.frame import Frame
from edged.pictures.reading import read_frame
from edged.sources.readers.decoder_damage import DamageWatch
from edged.sources.shot import MAX_LOST, Shot

DEFAULT_FPS = 30
DAMAGED = Refusal(Code.BAD_FRAME, "frame lost from a damaged video")
RESIZED = Refusal(Code.WRONG_SHAPE, "wrong shape: the video changes its size")
# Other formats give only an estimate, from their length and rate.
COUNTED_FORMATS = (".avi",)


def read_recording(path: Path, fps: float | None, *, paced: bool, loop: bool) -> Iterator[Shot | None]:
    """Paced at `fps`, or else at the video's own rate. Raises BadInput if there is nothing to play."""
    DamageWatch()  # FFmpeg reads its settings when the first video is opened
    period = 1 / (fps or _own_rate(path)) if paced else 0
    due = time.monotonic()
    while True:
        played = False
        for frame in _pictures(path) if path.is_dir() else _video(path):
            played = True
            while (wait := due - time.monotonic()) > 0:
                time.sleep(min(wait, 0.05))
                if wait > 0.05:
                    yield None
            now = time.monotonic()
            due = max(due + period, now)
            yield Shot(frame, now) if isinstance(frame, Frame) else Shot(None, now, frame)
        if not played:
            raise BadInput("it holds no frame that can be read")
        if not loop:
            return


def _own_rate(path: Path) -> float:
    rate = 0 if path.is_dir() else _open(path).get(cv2.CAP_PROP_FPS)
    return rate if 0 < rate < 10_000 else DEFAULT_FPS


def _open(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(f"file:{path}", cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])


def _video(path: Path) -> Iterator[Frame | Refusal]:
    """OpenCV steps over a damaged stretch or stops at it, so the file's own count of frames tells what was lost."""
    watch, capture = DamageWatch(), _open(path)
    listed, read, failures = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0, 0
    while failures <= min(MAX_LOST, max(0, listed - read)):
        decoded, pixels = capture.read()
        damaged = watch.is_damaged(capture)
        if decoded:
            yield from [DAMAGED] * failures
            if watch.size_changed:
                yield RESIZED
            elif damaged:
                yield DAMAGED
            else:
                yield Frame(pixels)
            read, failures = read + failures + 1, 0
        else:
            failures += 1
    if read and path.suffix.lower() in COUNTED_FORMATS:
        yield from [DAMAGED] * min(listed - read, MAX_LOST)


def _pictures(folder: Path) -> Iterator[Frame | Refusal]:
    for path in find_pictures(folder):
        try:
            yield read_frame(path, find_geometry(path))
        except BadInput as error:
            yield Refusal(Code.UNREADABLE, f"unreadable: {error}")
