import contextlib
import signal
import subprocess
import threading
import time
from itertools import islice, pairwise

import numpy as np
import psutil
import pytest

from edged.config.schema import CameraConfig
from edged.config.source import Source
from edged.pictures.frame import Frame
from edged.pictures.reading import read_pixels
from edged.pictures.writing import write_picture
from edged.sources.camera import connect
from edged.sources.readers.gstreamer import BUFFER, HEADER, read_pipeline
from edged.sources.shot import REPEATED
from tests.rig.cameras import SNOW, RtspCamera, capture_processes, mjpeg_camera, replay_pipeline, write_video
from tests.rig.parts import SIDE, cap, scanned_cap
from tests.rig.processes import Daemon, edged, fetch, score, wait_for


def captured(tmp_path, source, *options, count=2):
    paths = edged("capture", source, tmp_path / "captured", "--count", count, *options).stdout.splitlines()
    return [read_pixels(tmp_path / path) for path in paths]


@pytest.mark.parametrize("pixels", [cap(0)[:, :101], cap(0)[:, :101, 0], cap(0)[:, :101, 0].astype(np.uint16) * 16])
def test_gstreamer_hands_over_padded_rows_exactly(tmp_path, pixels):
    name = "BGR" if pixels.ndim == 3 else "GRAY8" if pixels.itemsize == 1 else "GRAY16_LE"
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(SIDE, -1)
    np.pad(np.vstack([~rows, rows]), [(0, 0), (0, -rows.shape[1] % 4)]).tofile(tmp_path / "a frame.raw")
    pipeline = f'gst:filesrc location="{tmp_path}/a frame.raw"'
    pipeline += f" ! rawvideoparse width=101 height={SIDE} format={name.lower().replace('_', '-')}"
    (frame,) = captured(tmp_path, pipeline, count=1)
    assert frame.dtype == pixels.dtype and np.array_equal(frame, pixels)


def test_a_frame_that_a_gstreamer_decoder_marks_as_corrupted_is_refused(tmp_path):
    recording = tmp_path / "frames.gdp"
    making = "videotestsrc num-buffers=5 ! video/x-raw,format=GRAY8 ! gdppay crc-header=false"
    subprocess.run(["gst-launch-1.0", "-q", *making.split(), "!", "filesink", f"location={recording}"], check=True)
    data, position, frames = bytearray(recording.read_bytes()), 0, []
    while position < len(data):
        kind, length, *_ = HEADER.unpack_from(data, position)
        frames += [position] if kind == BUFFER else []
        position += HEADER.size + length
    data[frames[2] + 42] |= 1  # GST_BUFFER_FLAG_CORRUPTED, in the upper byte of the flags
    recording.write_bytes(data)
    shots = filter(None, read_pipeline(f"filesrc location={recording} ! gdpdepay", np.empty))
    assert [shot.problem is None for shot in islice(shots, 5)] == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("features", "shape", "dtype"),
    [
        ("Mono8", (48, 64), np.uint8),
        ("Mono16", (48, 64), np.uint16),
        ("RGB8", (48, 64, 3), np.uint8),
        ("BayerRG8", (48, 64, 3), np.uint8),
    ],
)
def test_aravis_fake_camera(tmp_path, features, shape, dtype):
    first, second = captured(tmp_path, f"aravis:Fake_1 Width=64 Height=48 PixelFormat={features}")
    assert (first.shape, first.dtype) == (shape, dtype) and not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("source", "env", "named"),
    [
        ("gst:videotestsrc", {"PATH": "/nowhere"}, "gstreamer1.0-tools"),
        ("gst:nosuchsrc", {}, 'no element "nosuchsrc"'),
        ("aravis:Fake_1 Wdith=3", {}, "Wdith"),
    ],
)
def test_a_camera_that_can_never_work_stops_the_start(tmp_path, broker, stacker, source, env, named):
    with Daemon(tmp_path, broker.port, {"cap": {"source": source, "model": stacker}}, env=env).start(
        wait=False
    ) as daemon:
        assert daemon.process.wait(30) == 2
        assert named in daemon.log and "READY=1" not in daemon.notifications()


def test_an_unpaced_video_gets_a_verdict_for_every_frame(tmp_path, line, hear, stacker):
    frames = [cap(n, "chip" if n % 3 == 0 else None) for n in range(10)]
    video = write_video(tmp_path / "parts.avi", frames)
    edged("capture", video, tmp_path / "captured")
    line({"source": video, "model": stacker})
    assert [v["score"] for v in hear.wait("cap/verdict", 10)] == [
        row["score"] for row in score(stacker, tmp_path / "captured")
    ]


@pytest.mark.parametrize("trigger", ["none", "camera"])
def test_a_camera_faster_than_the_model(tmp_path, line, hear, fusion, trigger):
    video = write_video(tmp_path / "fast.avi", [cap(n)[::2, ::2] for n in range(8)] * 100)
    daemon = line({"source": video, "model": fusion, "fps": 10_000, "trigger": trigger, "deadline_ms": 50})
    wait_for(lambda: not capture_processes(daemon))
    wait_for(lambda: daemon.metric("edged_verdicts_total") + daemon.metric("edged_frames_dropped_total") == 800)
    verdicts = hear.wait("cap/verdict", daemon.metric("edged_verdicts_total"))
    assert (len(verdicts) == 800) == (trigger == "camera")
    judged = [v for v in verdicts if v["score"] is not None]
    assert judged and all(v["latency_ms"] <= 51 for v in judged)


def test_a_lost_rtsp_camera_recovers_and_disturbs_nobody(tmp_path, line, hear, stacker, good_frames):
    with RtspCamera(tmp_path, replay_pipeline(good_frames)).start() as camera:
        source = camera.url.replace("//", "//admin:hunter2@")
        other = {"source": good_frames, "model": stacker, "fps": 20, "loop": True}
        daemon = line(stations={"cap": {"source": source, "model": stacker, "stall_s": 1}, "other": other})
        assert hear.wait("cap/verdict")[0]["score"] is not None
        for fault in (signal.SIGSTOP, signal.SIGKILL):
            camera.send(fault)
            hear.wait_condition("cap", "camera_lost", seconds=5)
            assert daemon.metric("edged_camera_up", station="cap") == 0
            assert fetch(f"{daemon.url}/healthz")[0] == 503
            hear.wait("other/verdict", len(hear.on("other/verdict")) + 5)
            camera.stop(signal.SIGKILL)
            camera.start()
            hear.wait_condition("cap", "camera_lost", active=False)
            hear.wait("cap/verdict", len(hear.on("cap/verdict")) + 5)
        assert "not_inspected" not in {v["verdict"] for v in hear.on("other/verdict")}
        shown = [daemon.log, str(hear.messages), edged("check", daemon.config).stdout]
        shown += [fetch(f"{daemon.url}/{path}")[1] for path in ("metrics", "api/live")]
        shown += [" ".join(process.cmdline()) for process in capture_processes(daemon)]
        assert not any("hunter2" in text for text in shown)


def test_the_frames_of_a_slow_mjpeg_camera_do_not_seem_to_age(line, hear, stacker):
    with mjpeg_camera(fps=8) as address:
        line({"source": address, "model": stacker, "trigger": "camera"})
        assert all(v["score"] is not None for v in hear.wait("cap/verdict", 25))


def test_a_hung_capture_process_is_replaced_and_none_outlives_the_daemon(line, hear, stacker, good_frames):
    daemon = line({"source": f"gst:{replay_pipeline(good_frames)}", "model": stacker, "stall_s": 0.5})
    hear.wait("cap/verdict")
    (hung,) = capture_processes(daemon)
    hung.suspend()
    hear.wait_condition("cap", "camera_lost", seconds=5)
    hear.wait_condition("cap", "camera_lost", active=False)
    assert not hung.is_running()
    family = psutil.Process(daemon.process.pid).children(recursive=True)
    assert len(family) == 3, "the worker, the capture process and its pipeline"
    daemon.stop(signal.SIGKILL)
    wait_for(lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in family), 5)


def test_a_repeated_frame_is_frozen_and_never_judged(line, hear, stacker, good_frames):
    pipeline = f"gst:filesrc location={good_frames}/0.png ! pngdec ! imagefreeze is-live=true"
    line({"source": pipeline, "model": stacker, "stall_s": 0.5})
    assert "frozen" in hear.wait_condition("cap", "camera_lost")["detail"]
    time.sleep(3)  # through several reconnects
    assert not hear.on("cap/verdict")
    assert hear.on("cap/alarm/camera_lost")[-1]["active"]


def test_only_the_repeats_among_changing_frames_are_refused(tmp_path):
    seeds = [0, 1, 1, 2, 3, 3, 3, 2, 4]
    for number, seed in enumerate(seeds):
        write_picture(tmp_path / f"{number}.png", cap(seed))
    source = Source("gstreamer", f"multifilesrc location={tmp_path}/%d.png caps=image/png,framerate=50/1 ! pngdec")
    config = CameraConfig.model_construct(trigger="camera")
    with contextlib.closing(connect(source, config, threading.Event())) as shots:
        seen = [shot.frame.digest() if shot.frame else shot.problem for shot in islice(filter(None, shots), len(seeds))]
    assert seen == [REPEATED if seed == last else Frame(cap(seed)).digest() for last, seed in pairwise([None, *seeds])]


def test_a_triggered_camera_may_be_silent(line, hear, stacker, good_frames):
    daemon = line(
        {"source": f"gst:{replay_pipeline(good_frames, 1)}", "model": stacker, "trigger": "camera", "stall_s": 0.3}
    )
    assert {v["verdict"] for v in hear.wait("cap/verdict", 3)} <= {"pass", "fail"}
    assert daemon.metric("edged_camera_failures_total") == 0


def test_frames_that_the_camera_lost_are_not_inspected(line, hear, stacker):
    pipeline = f"gst:{SNOW} ! identity drop-probability=0.3"
    line({"source": pipeline, "model": stacker, "trigger": "camera"})
    assert 5 < sum(v["code"] == "bad_frame" for v in hear.wait("cap/verdict", 60)[:60]) < 32


def test_colour_is_paired_with_a_second_cameras_depth(tmp_path, line, hear, fusion_3d):
    for number in range(4):
        frame, _ = scanned_cap(200 + number, "dent")
        write_picture(tmp_path / f"colour/{number}.png", frame.pixels)
        write_picture(tmp_path / f"heights/{number}.png", frame.depth)
    sources = {"source": "colour", "geometry_source": "heights"}
    station = {key: f"gst:{replay_pipeline(tmp_path / name, 10)}" for key, name in sources.items()}
    line({**station, "model": fusion_3d})
    judged = wait_for(lambda: [v for v in hear.on("cap/verdict") if v["score"] is not None])
    assert judged[0]["verdict"] == "fail" and "dent" in judged[0]["branches"]


def test_presence_gives_one_verdict_and_one_training_picture_a_part(tmp_path, line, hear, stacker):
    rng = np.random.default_rng(0)
    gap = rng.normal(48, 2, (SIDE, SIDE + 48, 3)).astype(np.uint8)
    belt = np.hstack([gap, cap(0), gap, cap(1, "stain"), gap, cap(2), gap])
    video = write_video(tmp_path / "belt.avi", [belt[:, x : x + SIDE] for x in range(0, belt.shape[1] - SIDE, 8)])
    assert len(captured(tmp_path, video, "--trigger", "presence", count=100)) == 3
    daemon = line({"source": video, "model": stacker, "trigger": "presence"})
    wait_for(lambda: not capture_processes(daemon))
    assert [v["verdict"] for v in hear.wait("cap/verdict", 3)] == ["pass", "fail", "pass"]
