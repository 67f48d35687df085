"""GigE Vision and USB3 Vision cameras, through libaravis.

The library is called directly because GStreamer's `aravissrc` gives up after two silent seconds,
which a camera that waits for its sensor must be allowed, and hides the camera's frame count.
"""

import contextlib
import ctypes
import time
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edged.errors import BadInput
from edged.sources.readers.driver_buffer import frame_from_buffer
from edged.sources.shot import Allocator, CameraError, Shot, StreamClock, bad_frame

BUFFERS = 8
POLL_US = 500_000
CONTINUOUS = FIXED_BUFFER = 0
SOCKET_FRAMES = 4
RECEIVE_BUFFER_CAP = Path("/proc/sys/net/core/rmem_max")
# By GenICam pixel format: element type, channels, and the conversion to BGR.
FORMATS: dict[int, tuple[str, int, int | None]] = {
    0x01080001: ("u1", 1, None),  # Mono8
    **dict.fromkeys((0x01100003, 0x01100005, 0x01100025, 0x01100007), ("<u2", 1, None)),  # Mono10, 12, 14, 16
    0x01080008: ("u1", 1, cv2.COLOR_BayerGRBG2BGR),
    0x01080009: ("u1", 1, cv2.COLOR_BayerRGGB2BGR),
    0x0108000A: ("u1", 1, cv2.COLOR_BayerGBRG2BGR),
    0x0108000B: ("u1", 1, cv2.COLOR_BayerBGGR2BGR),
    0x02180014: ("u1", 3, cv2.COLOR_RGB2BGR),
    0x02180015: ("u1", 3, None),
}


class _GError(ctypes.Structure):
    _fields_ = (("domain", c_uint32), ("code", c_int), ("message", c_char_p))


class _Aravis:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libaravis-0.8.so.0")
        except OSError:
            raise BadInput("Aravis is not installed: apt install libaravis-0.8-0") from None

    def call(self, name: str, returns: Any, *arguments: object) -> Any:
        function = getattr(self._library, f"arv_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def checked(self, name: str, returns: Any, *arguments: object) -> Any:
        """For functions whose last parameter is a GError."""
        error = POINTER(_GError)()
        result = self.call(name, returns, *arguments, byref(error))
        if error:
            raise CameraError(error.contents.message.decode(errors="replace"))
        return result


def read_camera(address: str, allocate: Allocator) -> Iterator[Shot | str | None]:
    """`address` is a camera's name, or nothing for the first one, then any `Feature=value` settings."""
    words = address.split()
    named = next((index for index, word in enumerate(words) if "=" in word), len(words))
    name, features = " ".join(words[:named]), " ".join(words[named:])
    aravis = _Aravis()
    if name.startswith("Fake"):
        aravis.call("enable_interface", None, b"Fake")
        aravis.call("disable_interface", None, b"GigEVision")
    camera = aravis.checked("camera_new", c_void_p, name.encode() or None)
    aravis.checked("camera_set_acquisition_mode", None, camera, CONTINUOUS)
    device = aravis.call("camera_get_device", c_void_p, camera)
    try:
        aravis.checked("device_set_features_from_string", c_int, device, features.encode())
    except CameraError as error:
        raise BadInput(f"the camera refuses a feature: {error}") from None
    stream = aravis.checked("camera_create_stream", c_void_p, camera, None, None)
    size = aravis.checked("camera_get_payload", c_uint32, camera)
    is_gige = aravis.call("camera_is_gv_device", c_int, camera)
    if is_gige:
        yield from _widen_socket_buffer(stream, size)
    for _ in range(BUFFERS):
        aravis.call("stream_push_buffer", None, stream, aravis.call("buffer_new", c_void_p, c_size_t(size), None))
    aravis.checked("camera_start_acquisition", None, camera)
    yield None
    clock = StreamClock()
    while True:
        if buffer := aravis.call("stream_timeout_pop_buffer", c_void_p, stream, c_uint64(POLL_US)):
            shot = _shot(aravis, buffer, clock, allocate)
            aravis.call("stream_push_buffer", None, stream, buffer)
            yield shot
        else:
            aravis.checked("camera_get_payload", c_uint32, camera)  # a register read tells silent from gone
            # After a gap in the link a GigE camera stops sending, and answers register reads all the same.
            if is_gige and not aravis.call("gv_device_is_controller", c_int, device):
                raise CameraError("the camera has taken its control back")
            yield None


def _widen_socket_buffer(stream: c_void_p, frame_bytes: int) -> Iterator[str]:
    """A frame comes in one burst. What the socket cannot hold while the PC is busy is lost."""
    wanted = min(SOCKET_FRAMES * frame_bytes, 2**30)
    ctypes.CDLL("libgobject-2.0.so.0").g_object_set(
        stream, b"socket-buffer", FIXED_BUFFER, b"socket-buffer-size", wanted, None
    )
    with contextlib.suppress(OSError):  # a container may not show it
        if (cap := int(RECEIVE_BUFFER_CAP.read_text())) < frame_bytes:
            yield (
                f"net.core.rmem_max is {cap}, less than a frame's {frame_bytes} bytes, "
                f"so a busy PC will damage frames: set it to {wanted}"
            )


def _shot(aravis: _Aravis, buffer: c_void_p, clock: StreamClock, allocate: Allocator) -> Shot:
    def get(name: str, returns: Any, *arguments: object) -> Any:
        return aravis.call(f"buffer_get_{name}", returns, buffer, *arguments)

    now = time.monotonic()
    if get("status", c_int) != 0:  # if its first packet was lost, the buffer still has an earlier frame's number
        return bad_frame(now, "frame damaged in transfer")
    if (code := get("image_pixel_format", c_uint32)) not in FORMATS:
        raise BadInput(
            f"pixel format {code:#x} is not read: set PixelFormat to Mono8 to Mono16, 8-bit Bayer, RGB8 or BGR8"
        )
    dtype, channels, conversion = FORMATS[code]
    width, height = get("image_width", c_int), get("image_height", c_int)
    size, padding = c_size_t(), c_int()
    address = get("data", c_void_p, byref(size)).value
    data = memoryview((ctypes.c_char * size.value).from_address(address))
    get("image_padding", None, byref(padding), None)
    step = np.dtype(dtype).itemsize
    strides = width * channels * step + padding.value, channels * step, step
    frame = frame_from_buffer(
        np.ndarray((height, width, channels), dtype, data, strides=strides), height, conversion, allocate
    )
    return Shot(frame, clock.captured(get("timestamp", c_uint64) / 1e9, now), number=get("frame_id", c_uint64))
