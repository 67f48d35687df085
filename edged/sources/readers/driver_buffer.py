"""Takes a picture out of a driver's buffer, which the camera will fill again."""

import cv2
import numpy as np

from edged.arrays import Array
from edged.pictures.frame import Frame
from edged.sources.shot import Allocator


def frame_from_buffer(buffer: Array, height: int, to_bgr: int | None, allocate: Allocator) -> Frame:
    """`buffer` is [rows, width, channels], and `to_bgr` is OpenCV's conversion. Some formats have extra rows."""
    _, width, channels = buffer.shape
    is_mono = channels == 1 and to_bgr is None
    pixels = allocate((height, width) if is_mono else (height, width, 3), buffer.dtype)
    if to_bgr is not None:
        return Frame(cv2.cvtColor(buffer, to_bgr, dst=pixels))
    np.copyto(pixels, buffer[..., 0] if is_mono else buffer)
    return Frame(pixels)
