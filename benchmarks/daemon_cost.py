"""What the daemon adds to the bare model, with a real broker, the outbox, metrics and evidence all on."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.common import CACHE, in_test, parts_of
from benchmarks.speed import further_file_ms, write_bmps
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.processes import EDGED, Daemon, edged, wait_for

SECONDS = 6
PAGES = """
import sys, time, urllib.request
while True:
    for page in range(10):
        urllib.request.urlopen(sys.argv[1] + "/api/live").read()
        time.sleep(0.05)
"""


@contextlib.contextmanager
def _line(work, stations, cores=None, **keys):
    folder = Path(tempfile.mkdtemp(dir=work))
    command = ["taskset", "-c", cores, *EDGED] if cores else EDGED
    with Mosquitto(folder).start() as broker, Daemon(folder, broker.port, stations, command, **keys).start() as daemon:
        time.sleep(1)
        yield daemon, broker
    shutil.rmtree(folder)


def _rate(work, station, count, cores=None):
    """Parts a second from folders, as fast as the stations go."""
    with _line(work, {f"s{index}": station for index in range(count)}, cores) as (daemon, _):
        before, started = daemon.metric("edged_verdicts_total"), time.monotonic()
        time.sleep(SECONDS)
        return (daemon.metric("edged_verdicts_total") - before) / (time.monotonic() - started)


def _latency(work, station, pages=False, **keys):
    """From capture to the subscriber, with frames from a capture process."""
    with _line(work, {"cap": station}, **keys) as (daemon, broker), Subscriber(broker.port) as hear:
        arrivals = []
        hear.client.message_callback_add(
            "edged/t/cap/verdict", lambda _c, _d, m: arrivals.append((time.time(), m.payload))
        )
        with subprocess.Popen([sys.executable, "-c", PAGES if pages else "", daemon.url]) as browser:
            time.sleep(2 * SECONDS)
            browser.kill()
        family = [process := psutil.Process(daemon.process.pid), *process.children(recursive=True)]
        memory = sum(one.memory_full_info().pss for one in family) / 1e6
        skipped = daemon.metric("edged_evidence_skipped_total")
    # captured_at is cut to whole milliseconds, so these are up to 1 ms too long.
    delays = [
        1000 * (at - datetime.fromisoformat(json.loads(text)["captured_at"]).timestamp()) for at, text in arrivals
    ]
    p50, p99 = np.percentile(delays, [50, 99])
    return {"p50": p50, "p99": p99, "parts": len(delays), "pss_mb": memory, "evidence_skipped": skipped}


def _changeovers(work, station):
    with _line(work, {"cap": station}) as (daemon, broker), Subscriber(broker.port) as hear:
        memory = []
        for count in range(1, 221):
            hear.send("cap/command", {"id": count, "recipe": ["default", "other"][count % 2]})
            assert hear.wait("cap/reply", count)[-1]["ok"]
            memory.append(psutil.Process(daemon.process.pid).memory_info().rss / 1e6)
        verdicts = wait_for(lambda: hear.on("cap/verdict"))
    return {
        "rss_mb": [np.median(memory[10:30]), np.median(memory[-20:])],
        "parts": len(verdicts),
        "not_inspected": sum(verdict["score"] is None for verdict in verdicts),
        "max_latency": max(verdict["latency_ms"] for verdict in verdicts),
    }


def _video(path, folder):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"I420"), 30, (512, 512))
    for picture in sorted(folder.iterdir())[:40] * 5:
        writer.write(cv2.imread(str(picture)))
    writer.release()
    return path


def daemon(data):
    parts, core = in_test(parts_of(data, "bottle")), str(min(os.sched_getaffinity(0)))
    results = {}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        good = [part for part in parts if not part.defective]
        files = write_bmps(work / "files", good, 12_000)
        belt = _video(work / "good.avi", files)
        rejects = _video(work / "bad.avi", write_bmps(work / "bad", [part for part in parts if part.defective], 40))
        for method, count in {"stacker": 3000, "fusion": 320}.items():
            model = CACHE / f"models/{method}.edged"
            median = json.loads(edged("bench", model, "--seconds", 2, "--json").stdout)["p50_ms"]
            folder = {"source": files, "model": model}
            camera = {"source": belt, "model": model, "trigger": "camera", "loop": True, "fps": 500 / median}
            results[method] = {
                "model_p50": median,
                "bare_rate": 1000 / further_file_ms(model, write_bmps(work / method, good, count)),
                "one_core_rate": _rate(work, folder, 1, core),
                "one_station_rate": _rate(work, folder, 1),
                "two_station_rate": _rate(work, folder, 2),
                "half_load": _latency(work, camera),
            }
        failing = {**camera, "source": rejects}
        return results | {
            "ten_pages": _latency(work, camera, pages=True),
            "evidence_on": _latency(work, failing),
            "evidence_off": _latency(work, failing, evidence={"enabled": False}),
            "changeovers": _changeovers(work, {**camera, "fps": 20, "deadline_ms": 100, "recipes": {"other": model}}),
        }
