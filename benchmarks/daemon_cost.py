"""What the daemon adds to the bare model, with a real broker, the outbox, metrics and evidence all on."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.common import in_test, parts_of, trained
from benchmarks.speed import write_bmps
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.processes import EDGED, Daemon, edged, patched, wait_for

SECONDS, RATE_SECONDS, ROUNDS = 12, 3, 5
# The real daemon, which also notes how long after its capture each verdict has been written to the broker.
NOTING = """
import atexit, json, sys, time
from edged.stations.announcer import Announcer
delays, announce = [], Announcer.announce
def noted(self, part, finding):
    announce(self, part, finding)
    delays.append(time.monotonic() - part.started)
Announcer.announce = noted
atexit.register(lambda: json.dump(delays, open(sys.argv[-1] + ".delays", "w")))
"""
PAGES = """
import sys, time, urllib.request
while True:
    for page in range(10):
        urllib.request.urlopen(sys.argv[1] + "/api/live").read()
        time.sleep(0.05)
"""


@contextlib.contextmanager
def _line(work, stations, cores=None, command=EDGED, **keys):
    folder = Path(tempfile.mkdtemp(dir=work))
    command = ["taskset", "-c", cores, *command] if cores else command
    with Mosquitto(folder).start() as broker, Daemon(folder, broker.port, stations, command, **keys).start() as daemon:
        time.sleep(1)
        yield daemon, broker
    shutil.rmtree(folder)


def _rate(work, station, count, cores=None):
    """Parts a second from folders, as fast as the stations go."""
    with _line(work, {f"s{index}": station for index in range(count)}, cores) as (daemon, _):
        before, started = daemon.metric("edged_verdicts_total"), time.monotonic()
        time.sleep(RATE_SECONDS)
        return (daemon.metric("edged_verdicts_total") - before) / (time.monotonic() - started)


def _bare_rate(model, files, core):
    """Rows a second from `edged score` on one core, over as long a spell as the daemon gets."""
    command = ["taskset", "-c", core, *EDGED, "score", model, files, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as scoring:
        scoring.stdout.read(1 << 20)
        rows, started = 0, time.monotonic()
        while time.monotonic() - started < RATE_SECONDS:
            rows += scoring.stdout.read(1 << 20).count(b"\n")
        rate = rows / (time.monotonic() - started)
        scoring.kill()
    return rate


def _rates(work, model, files):
    """Medians over rounds in which each arrangement has its turn, since the machine's speed drifts."""
    first, second = map(str, sorted(os.sched_getaffinity(0))[:2])
    station, both, rounds = {"source": files, "model": model}, f"{first},{second}", []
    for _ in range(ROUNDS):
        with ThreadPoolExecutor() as pool:
            two_bare = sum(pool.map(partial(_bare_rate, model, files), (first, second)))
        rounds.append(
            {
                "two_bare": two_bare,
                "bare": _bare_rate(model, files, first),
                "one_core": _rate(work, station, 1, first),
                "one_station": _rate(work, station, 1, both),
                "two_stations": _rate(work, station, 2, both),
            }
        )
    return {name: np.median([one[name] for one in rounds]) for name in rounds[0]}


def _latency(work, station, pages=False, **keys):
    """From capture in the camera's process to the broker's socket."""
    with _line(work, {"cap": station}, command=patched(NOTING), **keys) as (daemon, _):
        with subprocess.Popen([sys.executable, "-c", PAGES if pages else "", daemon.url]) as browser:
            time.sleep(SECONDS)
            browser.kill()
        family = [process := psutil.Process(daemon.process.pid), *process.children(recursive=True)]
        memory = sum(one.memory_full_info().pss for one in family) / 1e6
        skipped = daemon.metric("edged_evidence_skipped_total")
        daemon.stop()
        delays = 1000 * np.array(json.loads(daemon.config.with_suffix(".toml.delays").read_text()))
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
    parts = in_test(parts_of(data, "bottle"))
    results = {}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        good = [part for part in parts if not part.defective]
        files = write_bmps(work / "files", good, 12_000)
        belt = _video(work / "good.avi", files)
        rejects = _video(work / "bad.avi", write_bmps(work / "bad", [part for part in parts if part.defective], 40))
        for method in ("stacker", "fusion"):
            model = trained(method, data / "bottle", "--method", method)
            median = json.loads(edged("bench", model, "--seconds", 2, "--json").stdout)["p50_ms"]
            camera = {"source": belt, "model": model, "trigger": "camera", "loop": True, "fps": 500 / median}
            results[method] = {
                "model_p50": median,
                "rates": _rates(work, model, files),
                "half_load": _latency(work, camera),
                "no_evidence": _latency(work, camera, evidence={"enabled": False}),
            }
        failing = {**camera, "source": rejects}
        return results | {
            "ten_pages": _latency(work, camera, pages=True),
            "evidence_on": _latency(work, failing),
            "evidence_off": _latency(work, failing, evidence={"enabled": False}),
            "changeovers": _changeovers(work, {**camera, "fps": 20, "deadline_ms": 100, "recipes": {"other": model}}),
        }
