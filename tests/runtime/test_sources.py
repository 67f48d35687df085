import contextlib
import io
import threading
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.schema import CameraConfig, StationConfig
from edged.config.source import Source
from edged.pictures.frame import Frame
from edged.pictures.writing import encode
from edged.sources import capture
from edged.sources.arrival import Arrivals, ViewFolder
from edged.sources.camera import connect
from edged.sources.folder import WatchedFolder
from edged.sources.judged_files import JudgedFiles, Version, content_of
from edged.sources.pairing import DepthBuffer
from edged.sources.readers.arrival_clock import ArrivalClock
from edged.sources.readers.gstreamer import BUFFER, CAPS, HEADER, parse_stream
from edged.sources.readers.mjpeg import split_parts
from edged.sources.rush import RushWatch
from edged.sources.shot import CameraError, FrameCount, Shot, StreamClock
from tests.rig.parts import cap, write_series
from tests.rig.processes import wait_for


def packet(kind, payload):
    return b"\1\0" + HEADER.pack(kind, len(payload), 5, 0, 0, 1)[2:] + payload


STREAM = (
    packet(CAPS, b"video/x-raw, format=(string)GRAY8, width=(int)3, height=(int)2\0") + packet(BUFFER, b"abc_def_") * 2
)


@given(st.integers(0, len(STREAM)))
def test_a_cut_stream_gives_only_whole_frames(length):
    frames = [buffer.frame.pixels.tobytes() for buffer in parse_stream(io.BytesIO(STREAM[:length]), np.empty)]
    assert frames == [b"abcdef"] * sum(length >= end for end in (len(STREAM) - HEADER.size - 8, len(STREAM)))


@given(st.lists(st.tuples(st.integers(0, len(STREAM) - 1), st.integers(0, 255) | st.integers(48, 57)), max_size=5))
def test_a_damaged_stream_gives_frames_or_a_camera_error(changes):
    data = bytearray(STREAM)
    for place, value in changes:
        data[place] = value
    with contextlib.suppress(CameraError):
        assert all(0 < buffer.frame.nbytes < len(data) for buffer in parse_stream(io.BytesIO(data), np.empty))


def test_a_stream_that_freezes_during_a_rush_gives_no_frame(monkeypatch):
    steady, after_pause = [number / 10 for number in range(5)], [2, 2.001, 2.1, 2.2, 2.3, 2.4]
    room, sent = np.empty((2, 2), np.uint8), []

    def shots(*_):
        for number, captured in enumerate(steady + after_pause):
            pixels = room if captured in after_pause else room.copy()
            pixels[:] = min(number, len(steady))
            yield Shot(Frame(pixels), captured)

    monkeypatch.setattr(capture, "_open", shots)
    channel = SimpleNamespace(allocate=np.empty, send_shot=lambda shot, _: sent.append(shot))
    order = {"triggered": True, "refuse_repeats": True, "was_frozen": False, "every_frame_is_a_part": False}
    capture._capture(channel, order)
    assert [shot.captured for shot in sent if shot.frame] == steady[1:]


@given(st.lists(st.floats(0, 2), min_size=1))
def test_a_buffered_frame_keeps_its_age(delays):
    clock, arrival = StreamClock(), 100.0
    clock.captured(0, arrival)
    for number, delay in enumerate(delays, 1):
        arrival = max(arrival, 100 + number / 30 + delay)
        assert clock.captured(number / 30, arrival) == pytest.approx(100 + number / 30, abs=0.005)


@given(st.lists(st.sampled_from(["whole", "damaged", "lost"])), st.sampled_from([1, 65530]))
def test_each_frame_that_a_camera_took_is_counted_once(fates, first):
    count, seen = FrameCount(), 0
    for number, fate in enumerate(["whole", *fates, "whole"], first):
        if fate != "lost":
            seen += 1 + count.lost_before((number - 1) % 65535 + 1 if fate == "whole" else None)
    assert seen == len(fates) + 2


@given(st.lists(st.tuples(st.binary(max_size=20), st.booleans()), max_size=5), st.booleans(), st.integers(1, 60))
def test_an_mjpeg_stream_splits_the_same_however_it_arrives(frames, with_length, chunk):
    """A frame may stop short of the length that its header gives."""
    data, bodies = b"", []
    for content, cut in frames:
        whole = b"\xff\xd8" + content.hex().encode() + b"\xff\xd9"
        bodies.append(whole[:-2] if cut else whole)
        length = b"Content-Length: %d\r\n" % (len(whole) + 40 * cut) if with_length else b""
        data += b"--frame\r\nContent-Type: image/jpeg\r\n" + length + b"\r\n" + bodies[-1] + b"\r\n"
    stream = io.BytesIO(data + b"--frame--\r\n")
    assert list(split_parts(lambda: stream.read(chunk), "frame")) == bodies


def test_failed_reconnects_leak_nothing(tmp_path):
    source, process = Source("device", str(tmp_path / "absent")), psutil.Process()
    before = process.num_fds(), process.children()
    for _ in range(5):
        with pytest.raises(CameraError, match="is not there"):
            next(connect(source, CameraConfig.model_construct(), threading.Event()))
    assert process.num_fds() <= before[0] and process.children() == before[1]


def test_a_lost_depth_frame_shifts_no_other_pair():
    depths = DepthBuffer(CameraConfig.model_construct())
    for number in (0, 1, 3, 4):
        depths.add(Shot(Frame(np.full((1, 1), number, np.uint16)), number / 15))
    paired = [depths.complete(Frame(np.zeros((1, 1))), number / 15).depth for number in range(5)]
    assert [None if depth is None else depth.item() for depth in paired] == [0, 1, None, 3, 4]


def test_a_share_with_a_wrong_clock_is_still_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0)
    arrivals, data = Arrivals({"main": ViewFolder(tmp_path)}, 0, bool, bool), encode(cap(0), ".png")
    (tmp_path / "a.png").write_bytes(data[:1000])
    assert arrivals.read(f"{tmp_path}/a.png", [], []) is None
    (tmp_path / "a.png").write_bytes(data)
    assert arrivals.read(f"{tmp_path}/a.png", [], []).shots["main"].frame.size == (192, 192)


@pytest.mark.parametrize("finished", [True, False])
def test_a_copy_that_has_its_full_length_first_is_waited_for(tmp_path, monkeypatch, finished):
    monkeypatch.setattr(time, "time", lambda: 0)  # a share's clock is no guide
    arrivals, data = Arrivals({"main": ViewFolder(tmp_path)}, 0, bool, bool), encode(cap(0), ".bmp")
    with (tmp_path / "a.bmp").open("wb", buffering=0) as file:
        file.truncate(len(data))
        file.write(data[:40_000])
        for _ in range(3):
            time.sleep(0.15)
            assert arrivals.read(f"{tmp_path}/a.bmp", [], []) is None
        file.write(data[40_000:] * finished)
    shot = wait_for(lambda: arrivals.read(f"{tmp_path}/a.bmp", [], [])).shots["main"]
    assert np.array_equal(shot.frame.pixels, cap(0)) if finished else "never written" in shot.problem.reason


def test_a_share_that_is_mounted_late_is_not_judged_again(tmp_path):
    write_series(tmp_path / "share", 2)
    (tmp_path / "frames").mkdir()
    first = Version(0, content_of(f"{tmp_path}/share/0.png"))
    judged = {str(tmp_path / "frames/0.png"): first, str(tmp_path / "frames/1.png"): Version(5, None)}
    config = StationConfig.model_construct(source=Source("folder", str(tmp_path / "frames")))
    (pictures := JudgedFiles(print)).restore(judged.items())
    with contextlib.closing(WatchedFolder(config, pictures, JudgedFiles(print))) as folder:
        assert folder.upcoming() is None
        (tmp_path / "share").replace(tmp_path / "frames")
        assert wait_for(folder.upcoming).endswith("/1.png"), "only the file that is not the one judged"


@given(st.floats(0.01, 0.2), st.floats(0.6, 5), st.floats(0, 0.5))
def test_frames_that_waited_are_known_by_their_rush(period, pause, decoding):
    """A frame takes a share `decoding` of the period to read."""
    watch, arrival, old = RushWatch(), 0, []
    for number in range(20 + int(4 * (pause + 1) / period)):
        taken = number * period
        arrival = max(taken, arrival + decoding * period, 10 * period + pause if number > 10 else 0)
        old.append(watch.may_be_old(arrival))
        assert old[-1] or arrival - taken < 2 * period
    assert not any(old[:10] + old[-3:])


def test_a_read_that_was_only_slow_does_not_show_that_a_stream_has_caught_up():
    def work():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    clock = ArrivalClock()
    time.sleep(0.2)
    clock.timed(work)
    assert time.monotonic() - clock.captured() > 0.2
    wait_for(lambda: clock.timed(lambda: time.sleep(0.02)) or time.monotonic() - clock.captured() < 0.1)
