"""What must not build up over a long life, and what must not depend on the clock or on another station."""

import os
import shutil
import signal
import sys
import threading
import time

import psutil
import pytest

from edged.config.schema import CameraConfig
from edged.config.source import Source
from edged.parallel import cores
from edged.sources import camera
from tests.rig.parts import write_series
from tests.rig.processes import EDGED, patched, wait_for

STEPPED_CLOCK = """
import signal, time
real, steps = time.time, []
time.time, time.time_ns = lambda: real() - 3600 * len(steps), lambda: int(time.time() * 1e9)
signal.signal(signal.SIGUSR1, lambda *_: steps.append(1))
"""


def usage(process):
    return process.memory_info().rss / 1e6, process.num_threads(), process.num_fds(), len(process.children())


def assert_level(before, after):
    assert after[0] < before[0] + 25 and all(now <= then for now, then in zip(after[1:], before[1:], strict=True))


def test_a_thousand_failed_reconnects(monkeypatch):
    monkeypatch.setattr(camera, "BACK_OFF_S", (0, 0))
    monkeypatch.setattr(sys, "executable", shutil.which("false"))  # dies at once, where Python takes 0.2 s
    looks, enough = [], threading.Event()

    def on_status(problem):
        looks.append(usage(psutil.Process()) if len(looks) in (50, 1050) else problem)
        if len(looks) > 1050:
            enough.set()

    lost = camera.Camera(Source("device", "/dev/video99"), CameraConfig.model_construct(), print, on_status)
    lost.start()
    assert enough.wait(120)
    lost.stop()
    assert looks[0] == "its capture process died"
    assert_level(looks[50], looks[1050])


def test_two_hundred_model_changes(line, hear, stacker, fusion, good_frames):
    daemon = line({"source": good_frames, "loop": True, "fps": 20, "model": stacker, "recipes": {"other": fusion}})
    looks = []
    for count in range(1, 221):
        hear.send("cap/command", {"id": count, "recipe": ["default", "other"][count % 2]})
        assert hear.wait("cap/reply", count)[-1]["ok"]
        looks.append(usage(psutil.Process(daemon.process.pid)))
    # The least of several looks, since a file or a model may be open at any one.
    assert_level(*([min(column) for column in zip(*some, strict=True)] for some in (looks[10:20], looks[-10:])))


def test_a_clock_set_back_moves_no_deadline_and_no_order(tmp_path, line, hear, stacker, good_frames):
    (tmp_path / "frames").mkdir()
    blind = {"source": good_frames, "fps": 0.01, "model": stacker, "trigger": "mqtt", "delay_ms": 500}
    daemon = line(
        stations={"cap": {"source": "frames", "model": stacker}, "blind": blind}, command=patched(STEPPED_CLOCK)
    )
    write_series(tmp_path / "frames", 3)
    hear.wait("cap/verdict", 3)
    hear.send("blind/trigger", {"part_id": "A"})
    wait_for(lambda: daemon.metric("edged_triggers_total", outcome="accepted"))
    daemon.send(signal.SIGUSR1)
    assert 900 < hear.wait("blind/verdict")[0]["latency_ms"] < 20_000
    write_series(tmp_path / "frames", 3, first=3)
    verdicts = hear.wait("cap/verdict", 6)
    assert [(v["seq"], v["part_id"], v["score"] is None) for v in verdicts] == [
        (n + 1, str(n), False) for n in range(6)
    ]
    assert verdicts[-1]["captured_at"] < verdicts[0]["captured_at"]


@pytest.mark.skipif(cores() < 2, reason="there is one worker for each core")
def test_stations_of_one_model_share_a_worker_for_each_core(line, hear, stacker, good_frames):
    station = {"source": good_frames, "loop": True, "fps": 50, "model": stacker, "deadline_ms": 20_000}
    two_cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])), *EDGED]
    daemon = line(stations={f"s{number}": station for number in range(6)}, command=two_cores)
    workers = daemon.workers()
    daemon.reload()
    assert len(workers) == 2 and daemon.workers() == workers
    workers[0].suspend()
    time.sleep(0.3)
    verdicts = daemon.metric("edged_verdicts_total")
    wait_for(lambda: daemon.metric("edged_verdicts_total") > verdicts + 50)
    workers[0].resume()
    for number in range(6):
        ids = [v["part_id"] for v in hear.wait(f"s{number}/verdict", 20)]
        assert ids == [str(count % 8) for count in range(len(ids))]
