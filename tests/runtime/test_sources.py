import contextlib
import io
import threading

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.schema import CameraConfig
from edged.config.source import Source
from edged.pictures.frame import Frame
from edged.sources.camera import connect
from edged.sources.presence import Presence
from edged.sources.readers.gstreamer import BUFFER, CAPS, HEADER, parse_stream
from edged.sources.shot import CameraError, Shot, StreamClock


def packet(kind, payload):
    return b"\1\0" + HEADER.pack(kind, len(payload), 5, 0, 0, 1)[2:] + payload


STREAM = (
    packet(CAPS, b"video/x-raw, format=(string)GRAY8, width=(int)3, height=(int)2\0") + packet(BUFFER, b"abc_def_") * 2
)


@given(st.integers(0, len(STREAM)))
def test_a_cut_stream_gives_only_whole_frames(length):
    frames = [buffer.frame.pixels.tobytes() for buffer in parse_stream(io.BytesIO(STREAM[:length]))]
    assert frames == [b"abcdef"] * sum(length >= end for end in (len(STREAM) - HEADER.size - 8, len(STREAM)))


@given(st.lists(st.tuples(st.integers(0, len(STREAM) - 1), st.integers(0, 255) | st.integers(48, 57)), max_size=5))
def test_a_damaged_stream_gives_frames_or_a_camera_error(changes):
    data = bytearray(STREAM)
    for place, value in changes:
        data[place] = value
    with contextlib.suppress(CameraError):
        assert all(0 < buffer.frame.nbytes < len(data) for buffer in parse_stream(io.BytesIO(data)))


@given(st.lists(st.floats(0, 2), min_size=1))
def test_a_buffered_frame_keeps_its_age(delays):
    clock, arrival = StreamClock(), 100.0
    clock.captured(0, arrival)
    for number, delay in enumerate(delays, 1):
        arrival = max(arrival, 100 + number / 30 + delay)
        assert clock.captured(number / 30, arrival) == pytest.approx(100 + number / 30, abs=0.005)


def belt_frames(starts, speed, length, pause_at=None):
    rng = np.random.default_rng(0)
    belt = np.full((100, length + 160), 50.0)
    for start in starts:
        belt[30:70, start : start + 40] = 180
    for x in range(0, length, speed):
        for _ in range(30 if pause_at is not None and 0 <= x - pause_at < speed else 1):
            yield x, (belt[:, x : x + 160] * (1 + x / length / 5) + rng.normal(0, 3, (100, 160))).astype(np.uint8)


@settings(max_examples=40)
@given(st.lists(st.integers(60, 300), max_size=4), st.integers(3, 24), st.none() | st.integers(0, 600), st.booleans())
def test_presence_gives_each_part_once_near_the_centre(gaps, speed, pause_at, sideways):
    starts = (130 + np.cumsum(gaps)).astype(int).tolist()
    presence = Presence(20, 0.01)
    frames = belt_frames(starts, speed, max(starts, default=0) + 100, pause_at)
    found = [
        best.captured
        for x, pixels in frames
        for best in presence.observe(Shot(Frame(pixels.T.copy() if sideways else pixels), x))
    ]
    assert found == pytest.approx([start - 60 for start in starts], abs=speed / 2 + 3 if pause_at is None else 62)


def test_presence_recovers_from_a_part_in_view_at_the_start():
    presence = Presence(20, 0.01)
    found = [
        best.captured
        for x, pixels in belt_frames([60, 400, 600], 8, 700)
        for best in presence.observe(Shot(Frame(pixels), x))
    ]
    assert found[-2:] == pytest.approx([340, 540], abs=7) and len(found) <= 3


def test_failed_reconnects_leak_nothing(tmp_path):
    source, process = Source("device", str(tmp_path / "absent")), psutil.Process()
    before = process.num_fds(), process.children()
    for _ in range(5):
        with pytest.raises(CameraError, match="is not there"):
            next(connect(source, CameraConfig.model_construct(), threading.Event()))
    assert process.num_fds() <= before[0] and process.children() == before[1]
