"""V4L2 devices, through the kernel's own calls (linux/videodev2.h).

OpenCV would set a format of its own on opening, and does not say which frames the driver flagged as damaged.
"""

import contextlib
import ctypes
import fcntl
import mmap
import os
import time
from collections.abc import Iterator
from ctypes import c_long, c_uint32, c_ulong
from typing import NamedTuple

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.pictures.frame import Frame
from edged.pictures.reading import decode_pixels
from edged.sources.readers.driver_buffer import frame_from_buffer
from edged.sources.shot import Allocator, CameraError, Shot, bad_frame

BUFFERS = 4
VIDEO_CAPTURE = MEMORY_MMAP = 1
FLAG_ERROR, FLAG_MONOTONIC_TIME = 0x40, 0x2000
DAMAGED = "frame damaged in transfer"
JPEG_FORMATS = (b"MJPG", b"JPEG")
THREE_PLANES = (b"YU12", b"YV12")


class PixelLayout(NamedTuple):
    dtype: str
    channels: int
    to_bgr: int | None = None
    rows: float = 1
    """Of the buffer, for each of the picture."""


LAYOUTS = {
    b"GREY": PixelLayout("u1", 1),
    **dict.fromkeys((b"Y10 ", b"Y12 ", b"Y14 ", b"Y16 ", b"Z16 "), PixelLayout("<u2", 1)),
    b"BGR3": PixelLayout("u1", 3),
    b"RGB3": PixelLayout("u1", 3, cv2.COLOR_RGB2BGR),
    **dict.fromkeys((b"BGR4", b"XR24", b"AR24"), PixelLayout("u1", 4, cv2.COLOR_BGRA2BGR)),
    b"YUYV": PixelLayout("u1", 2, cv2.COLOR_YUV2BGR_YUYV),
    b"UYVY": PixelLayout("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    b"NV12": PixelLayout("u1", 1, cv2.COLOR_YUV2BGR_NV12, 1.5),
    b"NV21": PixelLayout("u1", 1, cv2.COLOR_YUV2BGR_NV21, 1.5),
    b"YU12": PixelLayout("u1", 1, cv2.COLOR_YUV2BGR_I420, 1.5),
    b"YV12": PixelLayout("u1", 1, cv2.COLOR_YUV2BGR_YV12, 1.5),
    b"BA81": PixelLayout("u1", 1, cv2.COLOR_BayerBGGR2BGR),
    b"GBRG": PixelLayout("u1", 1, cv2.COLOR_BayerGBRG2BGR),
    b"GRBG": PixelLayout("u1", 1, cv2.COLOR_BayerGRBG2BGR),
    b"RGGB": PixelLayout("u1", 1, cv2.COLOR_BayerRGGB2BGR),
}


def _words(names: str) -> list[tuple[str, type[c_uint32]]]:
    return [(name, c_uint32) for name in names.split()]


class _Format(ctypes.Structure):
    _fields_ = (
        ("type", c_ulong),  # what follows it is aligned like a pointer
        *_words("width height"),
        ("pixelformat", ctypes.c_char * 4),
        *_words("field bytesperline"),
        ("rest", ctypes.c_byte * 180),
    )


class _BufferRequest(ctypes.Structure):
    _fields_ = _words("count type memory capabilities flags")


class _Buffer(ctypes.Structure):
    _fields_ = (
        *_words("index type bytesused flags field"),
        ("seconds", c_long),
        ("microseconds", c_long),
        ("timecode", c_uint32 * 4),
        *_words("sequence memory"),
        ("offset", c_ulong),
        *_words("length reserved request"),
    )


def _request(number: int, argument: type[ctypes.Structure]) -> int:
    """The header's `_IOWR('V', number, argument)`."""
    return 3 << 30 | ctypes.sizeof(argument) << 16 | ord("V") << 8 | number


GET_FORMAT, REQUEST_BUFFERS = _request(4, _Format), _request(8, _BufferRequest)
QUERY_BUFFER, QUEUE_BUFFER, DEQUEUE_BUFFER = (_request(number, _Buffer) for number in (9, 15, 17))
STREAM_ON = 0x40045612


def read_device(path: str, allocate: Allocator) -> Iterator[Shot | None]:
    if not os.access(path, os.R_OK | os.W_OK):
        raise CameraError(f"{path} is not there, or this user may not open it (group video)")
    device, form = os.open(path, os.O_RDWR), _Format(VIDEO_CAPTURE)
    with contextlib.suppress(OSError):
        fcntl.ioctl(device, GET_FORMAT, form)
    if form.pixelformat not in (*LAYOUTS, *JPEG_FORMATS):
        what = f"the format {form.pixelformat.decode(errors='replace')}" if form.pixelformat else "no plain video"
        raise BadInput(f"{path} gives {what}: set another with v4l2-ctl, or use gst:v4l2src device={path}")
    memories = _start(device)
    yield None
    while True:
        fcntl.ioctl(device, DEQUEUE_BUFFER, buffer := _Buffer(type=VIDEO_CAPTURE, memory=MEMORY_MMAP))
        shot = _shot(buffer, memories[buffer.index][: buffer.bytesused], form, allocate)
        fcntl.ioctl(device, QUEUE_BUFFER, buffer)
        yield shot


def _start(device: int) -> list[memoryview]:
    fcntl.ioctl(device, REQUEST_BUFFERS, granted := _BufferRequest(BUFFERS, VIDEO_CAPTURE, MEMORY_MMAP))
    memories = []
    for index in range(granted.count):
        fcntl.ioctl(device, QUERY_BUFFER, buffer := _Buffer(index, VIDEO_CAPTURE, memory=MEMORY_MMAP))
        memories.append(memoryview(mmap.mmap(device, buffer.length, offset=buffer.offset & 0xFFFFFFFF)))
        fcntl.ioctl(device, QUEUE_BUFFER, buffer)
    fcntl.ioctl(device, STREAM_ON, c_uint32(VIDEO_CAPTURE))
    return memories


def _shot(buffer: _Buffer, data: memoryview, form: _Format, allocate: Allocator) -> Shot:
    stamped = buffer.flags & FLAG_MONOTONIC_TIME
    captured = buffer.seconds + buffer.microseconds / 1e6 if stamped else time.monotonic()
    if buffer.flags & FLAG_ERROR:
        return bad_frame(captured, DAMAGED)
    try:
        return Shot(_frame(data, form, allocate), captured, number=buffer.sequence)
    except BadInput:
        return bad_frame(captured, DAMAGED)


def _frame(data: memoryview, form: _Format, allocate: Allocator) -> Frame:
    if form.pixelformat in JPEG_FORMATS:
        return Frame(decode_pixels(bytes(data)))
    dtype, channels, to_bgr, rows = LAYOUTS[form.pixelformat]
    step = np.dtype(dtype).itemsize
    shape, row_bytes = (
        (int(form.height * rows), form.width, channels),
        max(form.bytesperline, form.width * channels * step),
    )
    if len(data) < shape[0] * row_bytes:
        raise BadInput("the frame stops short")
    buffer: Array = np.ndarray(shape, dtype, data, strides=(row_bytes, channels * step, step))
    if form.pixelformat in THREE_PLANES and row_bytes > form.width:
        buffer = _planes_without_padding(data, form)
    return frame_from_buffer(buffer, form.height, to_bgr, allocate)


def _planes_without_padding(data: memoryview, form: _Format) -> Array:
    """The two colour planes have rows of half the length, and each of those has its own padding."""
    rows = np.ndarray((form.height * 3 // 2, form.bytesperline), np.uint8, data)
    brightness = rows[: form.height, : form.width]
    colour = rows[form.height :].reshape(-1, form.bytesperline // 2)[:, : form.width // 2]
    return np.vstack([brightness, colour.reshape(-1, form.width)])[..., None]
