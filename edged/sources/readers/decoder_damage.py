"""Tells which frames FFmpeg has patched up from earlier ones. Through OpenCV it says so only in its log."""

import ctypes
import os
import re
import sys
from functools import cache

import cv2

INFO_LEVEL = "32"
# Cameras cause harmless complaints with every frame, such as about their own metadata, so not any message will do.
DAMAGE = re.compile(
    rb"concealing|error while decoding|Error at MB|overread|damaged|CRC mismatch|missed \d+ packets|corrupt"
    rb"|mjpeg_decode_dc|error count|error y=|Could not find ref|Invalid NAL unit"
)
KEY_FRAME = ord("I")


class DamageWatch:
    """Make it before the capture is opened. It takes over this process's standard output."""

    def __init__(self) -> None:
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = INFO_LEVEL
        self._log, self._libc, self._damaged = _redirected_output(), ctypes.CDLL(None), False

    def is_damaged(self, capture: cv2.VideoCapture) -> bool:
        """Ask after each read. Damage lasts until the next key frame, since the frames between are built on it."""
        self._libc.fflush(None)
        messages = os.pread(self._log, os.lseek(self._log, 0, os.SEEK_CUR), 0)
        os.ftruncate(self._log, os.lseek(self._log, 0, os.SEEK_SET))
        if DAMAGE.search(messages):
            self._damaged = True
        elif capture.get(cv2.CAP_PROP_FRAME_TYPE) == KEY_FRAME:
            self._damaged = False
        return self._damaged


@cache
def _redirected_output() -> int:
    log = os.memfd_create("edged-decoder-log")
    os.dup2(log, sys.stdout.fileno())
    return log
