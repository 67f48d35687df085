"""Any GStreamer pipeline, through `gst-launch-1.0` and the GStreamer Data Protocol.

This needs no compiler and no bindings on the line PC, only Debian's packages.
"""

import contextlib
import fcntl
import os
import re
import shutil
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase

import numpy as np

from edged import MAX_PIXELS
from edged.arrays import Array
from edged.errors import BadInput
from edged.pictures.frame import Frame
from edged.sources.shot import Allocator, CameraError, Shot, StreamClock, bad_frame

PACKAGES = "gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad"
FORMATS = {"BGR": ("u1", 3), "GRAY8": ("u1", 1), "GRAY16_LE": ("<u2", 1)}
# Payload type and length, then the buffer's time, duration, offset and end offset.
HEADER = struct.Struct(">4xHI4Q20x")
# An event's type is 64 more than GStreamer's number for it. A gap event stands for a frame that was dropped.
BUFFER, CAPS, GAP = 1, 2, 64 + 40966
NO_TIME = 2**64 - 1
MAX_PAYLOAD = 4 * MAX_PIXELS
# A large frame crosses a wide pipe in fewer turns of the two processes.
PIPE_BYTES = 1 << 20


@dataclass(frozen=True)
class Buffer:
    frame: Frame | None
    """None for one that the pipeline dropped."""
    stamp: float | None
    number: int | None


def read_pipeline(pipeline: str, allocate: Allocator) -> Iterator[Shot | None]:
    if not shutil.which("gst-launch-1.0"):
        raise BadInput(f"GStreamer is not installed: apt install {PACKAGES}")
    reading, writing = os.pipe()
    with contextlib.suppress(PermissionError):  # the system may allow less
        fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    # Files play at their own pace. A camera must never be slowed, or its frames would queue up unseen.
    paced = re.match(r"(multi)?filesrc|videotestsrc(?!.*is-live=(true|1))", pipeline, re.I) is not None
    pipeline = re.sub(r"!\s*appsink[^!]*$", "", pipeline)
    pipeline += " ! identity drop-buffer-flags=corrupted"
    pipeline += (
        f" ! videoconvert ! video/x-raw,format={{{','.join(FORMATS)}}} ! gdppay ! fdsink fd={writing} sync={paced}"
    )
    process = subprocess.Popen(
        ["gst-launch-1.0", "--no-fault", "--", *pipeline.split()],
        pass_fds=[writing],
        env={**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    os.close(writing)
    console = _Console(process)
    console.playing.wait()
    if console.started is not None:
        yield None
    clock = None
    with os.fdopen(reading, "rb") as stream:
        for buffer in parse_stream(stream, allocate):
            captured = time.monotonic()
            if buffer.frame is None:
                yield bad_frame(captured, "frame damaged or lost in the pipeline")
                continue
            if console.live and buffer.stamp is not None:
                # A source that counts from zero uses the camera's clock; the others use the pipeline's.
                clock = clock or StreamClock(console.started if buffer.stamp else None)
                captured = clock.captured(buffer.stamp, captured)
            yield Shot(buffer.frame, captured, number=buffer.number)
    raise console.failure()


def parse_stream(stream: BufferedIOBase, allocate: Allocator) -> Iterator[Buffer]:
    """Ends where the stream does. Raises CameraError for anything but whole video frames."""
    caps = ""
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        kind, length, stamp, _, offset, offset_end = HEADER.unpack(header)
        if header[:2] != b"\1\0" or length > MAX_PAYLOAD:
            raise CameraError(f"the pipeline sent something other than a frame of up to {MAX_PIXELS:,} pixels")
        if kind == BUFFER:
            payload, pixels = _room_for_frame(caps, length, allocate)
        else:
            payload = np.empty(length, np.uint8)
        if stream.readinto(payload.data) < length:
            return
        if kind == CAPS:
            caps = payload[:4096].tobytes().decode(errors="replace")
        elif kind == GAP:
            yield Buffer(None, None, None)
        elif kind == BUFFER:
            counted = offset_end == offset + 1
            yield Buffer(Frame(pixels), None if stamp == NO_TIME else stamp / 1e9, offset if counted else None)


def _room_for_frame(caps: str, length: int, allocate: Allocator) -> tuple[Array, Array]:
    """An array to read a payload of this `length` into, and the picture that it then holds."""
    fields = dict(re.findall(r"(\w+)=\(\w+\)(\w+)", caps))
    try:
        dtype, channels = FORMATS[fields["format"]]
        width, height = int(fields["width"]), int(fields["height"])
    except KeyError, ValueError:
        raise CameraError("the pipeline does not end in raw video") from None
    shape = (height, width, 3) if channels == 3 else (height, width)
    used = width * channels * np.dtype(dtype).itemsize
    stride = (used + 3) // 4 * 4  # GStreamer pads rows to 4 bytes
    if not 0 < stride * height <= length:
        raise CameraError(f"a {width}x{height} frame came with only {length} bytes")
    if used * height == length:
        pixels = allocate(shape, np.dtype(dtype))
        return pixels, pixels
    payload = np.empty(length, np.uint8)
    padded_rows = payload[: stride * height].reshape(height, stride)
    return payload, padded_rows[:, :used].view(dtype).reshape(shape, copy=False)


class _Console:
    """Follows what gst-launch prints: whether the pipeline is live, when it started, and why it stopped."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.live = False
        self.started: float | None = None
        self.playing = threading.Event()
        self._errors: deque[str] = deque(maxlen=8)
        self._thread = threading.Thread(target=self._follow, args=[process], daemon=True)
        self._thread.start()

    def failure(self) -> Exception:
        self._thread.join(1)
        for line in self._errors:
            if "erroneous pipeline" in line:
                advice = f" Plugins are in {PACKAGES} gstreamer1.0-libav" if "no element" in line else ""
                return BadInput(f"{line.removeprefix('WARNING: ')}.{advice}")
        return CameraError(next((line for line in self._errors if line.startswith("ERROR")), "the stream ended"))

    def _follow(self, process: subprocess.Popen[str]) -> None:
        for line in process.stdout or ():
            self.live |= line.startswith("Pipeline is live")
            if line.startswith("New clock") and self.started is None:
                self.started = time.monotonic()
                self.playing.set()
            elif line.startswith(("ERROR", "WARNING")):
                self._errors.append(line.strip()[:300])
        self.playing.set()
