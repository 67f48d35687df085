"""Tells which frames FFmpeg has patched up or squeezed. Through OpenCV it says so only in its log."""

import ctypes
import os
import re
import sys
from functools import cache

import cv2

from edged.memory import memory_file

DEBUG_LEVEL = "48"
# The lines of the levels up to "info".
REMARK = re.compile(rb"^\[OPENCV:FFMPEG:(?:\d|0\d|16|24|32)\].*", re.MULTILINE)
# Every decoder says this when it starts on frames of a new size.
NEW_FORMAT = b"chosen by get_format"
# Cameras cause harmless complaints with every frame, such as about their own metadata, so not any message will do.
DAMAGE = re.compile(
    rb"concealing|error while decoding|Error at MB|overread|damaged|CRC mismatch|missed \d+ packets|corrupt"
    rb"|mjpeg_decode_dc|error count|error y=|Could not find ref|Invalid NAL unit"
)
H264_SIZE = re.compile(rb"Reinit context to (\d+x\d+)")
KEY_FRAME = ord("I")


class DamageWatch:
    """Make it before the capture is opened. It takes over this process's standard output."""

    def __init__(self) -> None:
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = DEBUG_LEVEL
        self._log, self._libc, self._damaged = _redirected_output(), ctypes.CDLL(None), False
        self._has_begun = False
        self.size_changed = False
        """OpenCV squeezes all later frames into the size of the first."""

    def is_damaged(self, capture: cv2.VideoCapture) -> bool:
        """Ask after each read. Damage lasts until the next key frame, since the frames between are built on it."""
        self._libc.fflush(None)
        messages = os.pread(self._log, os.lseek(self._log, 0, os.SEEK_CUR), 0)
        os.ftruncate(self._log, os.lseek(self._log, 0, os.SEEK_SET))
        self.size_changed |= self._has_begun and NEW_FORMAT in messages
        self.size_changed |= len(set(H264_SIZE.findall(messages))) > 1  # within what FFmpeg read ahead on opening
        self._has_begun = True
        if any(map(DAMAGE.search, REMARK.findall(messages))):
            self._damaged = True
        elif capture.get(cv2.CAP_PROP_FRAME_TYPE) == KEY_FRAME:
            self._damaged = False
        return self._damaged


@cache
def _redirected_output() -> int:
    log = memory_file("edged-decoder-log")
    os.dup2(log, sys.stdout.fileno())
    return log
