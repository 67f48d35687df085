"""What the daemon adds to the bare model, with a real broker, the outbox, metrics and evidence all on."""

import contextlib
import json
import os
import shutil
import subprocess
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
from edged.stations.folder_memory import PICTURES
from edged.storage.changes import Changes, Fact
from edged.storage.journal_file import JournalFile
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.processes import EDGED, Daemon, edged, patched, wait_for

SECONDS, RATE_SECONDS, ROUNDS = 12, 3, 5
# The real daemon, which also notes how long after its capture each verdict has been written to the broker.
NOTING = """
import atexit, json, sys, time
from edged.adapters import adapter, table
delays = []
class Noting(adapter.Adapter):
    def on_verdict(self, verdict, entry, cursors):
        delays.append(time.time() - verdict.captured_at)
table.ADAPTERS += (Noting,)
atexit.register(lambda: json.dump(delays, open(sys.argv[-1] + ".delays", "w")))
"""


@contextlib.contextmanager
def running_line(work, stations, cores=None, command=EDGED, **keys):
    folder = Path(tempfile.mkdtemp(dir=work))
    command = ["taskset", "-c", cores, *command] if cores else command
    with Mosquitto(folder).start() as broker, Daemon(folder, broker.port, stations, command, **keys).start() as daemon:
        time.sleep(1)
        yield daemon, broker
    shutil.rmtree(folder)


def _memory(daemon):
    """The proportional set size of all its processes, in MB."""
    total = 0
    for one in [process := psutil.Process(daemon.process.pid), *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += one.memory_full_info().pss / 1e6
    return total


def _rate(work, station, count, cores=None):
    """Parts a second from folders, as fast as the stations go."""
    with running_line(work, {f"s{index}": station for index in range(count)}, cores) as (daemon, _):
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


def latency(work, station, **keys):
    """From capture in the camera's process to the broker's socket."""
    with running_line(work, {"cap": station}, command=patched(NOTING), **keys) as (daemon, _):
        time.sleep(SECONDS)
        memory = _memory(daemon)
        skipped = daemon.metric("edged_evidence_skipped_total")
        daemon.stop()
        delays = 1000 * np.array(json.loads(daemon.config.with_suffix(".toml.delays").read_text()))
    p50, p99 = np.percentile(delays, [50, 99])
    return {"p50": p50, "p99": p99, "parts": len(delays), "pss_mb": memory, "evidence_skipped": skipped}


def _changeovers(work, station):
    with running_line(work, {"cap": station}) as (daemon, broker), Subscriber(broker.port) as hear:
        memory = []
        for count in range(1, 221):
            hear.send("cap/command", {"id": count, "recipe": ["default", "other"][count % 2]})
            assert hear.wait("cap/reply", count)[-1]["ok"]
            memory.append(_memory(daemon))
        verdicts = wait_for(lambda: hear.on("cap/verdict"))
    return {
        "pss_mb": [np.median(memory[10:30]), np.median(memory[-20:])],
        "parts": len(verdicts),
        "not_inspected": sum(verdict["score"] is None for verdict in verdicts),
        "max_latency": max(verdict["latency_ms"] for verdict in verdicts),
    }


def _many_stations(work, model, other, files):
    """The peak memory of 24 busy folder stations, through a reload that changes their model."""
    with running_line(work, {f"s{index}": {"source": files, "model": model, "loop": True} for index in range(24)}) as (
        daemon,
        _,
    ):
        for station in daemon.keys["stations"].values():
            station["model"] = other
        daemon.save()
        with ThreadPoolExecutor() as pool:
            reloading, looks = pool.submit(lambda: (daemon.reload(), time.sleep(5))), [_memory(daemon)]
            while not reloading.done():
                looks.append(_memory(daemon))
        assert daemon.metric("edged_reloads_total", outcome="ok") == 1
    return {"before": looks[0], "peak": max(looks)}


def _new_file_wait(work, model, picture, judged):
    """The median milliseconds from writing a file to hearing its verdict, among this many files that have one."""
    folder = Path(tempfile.mkdtemp(dir=work))
    names = [folder / f"old-{number}.bmp" for number in range(judged)]
    (folder / "state").mkdir()
    changes, journal = Changes(), JournalFile(folder / "state/outbox.db")
    for name in names:
        name.touch()
        changes.facts[Fact("cap", PICTURES, str(name))] = name.stat().st_ctime_ns
    journal.commit(changes)
    journal.close()
    line, waits = running_line(work, {"cap": {"source": folder, "model": model}}, state_dir=folder / "state"), []
    with line as (_, broker), Subscriber(broker.port) as hear:
        time.sleep(2)
        for number in range(1, 16):
            written = time.monotonic()
            shutil.copyfile(picture, folder / f"new-{number}.bmp")
            while len(hear.on("cap/verdict")) < number:
                time.sleep(0.001)
            waits.append(time.monotonic() - written)
            time.sleep(0.2)
    shutil.rmtree(folder)
    return 1000 * np.median(waits)


def video(path, folder):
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
        belt = video(work / "good.avi", files)
        rejects = video(work / "bad.avi", write_bmps(work / "bad", [part for part in parts if part.defective], 40))
        for method in ("stacker", "fusion"):
            model = trained(method, data / "bottle", "--method", method)
            median = json.loads(edged("bench", model, "--seconds", 2, "--json").stdout)["p50_ms"]
            camera = {"source": belt, "model": model, "trigger": "camera", "loop": True, "fps": 500 / median}
            results[method] = {
                "model_p50": median,
                "rates": _rates(work, model, files),
                "half_load": latency(work, camera),
                "no_evidence": latency(work, camera, evidence={"enabled": False}),
            }
        few = write_bmps(work / "few", good, 20)
        failing = {**camera, "source": rejects}
        return results | {
            "many_stations": _many_stations(work, model, trained("fusion-other", data / "bottle", "--seed", 1), few),
            "new_file_ms": [_new_file_wait(work, model, next(few.iterdir()), judged) for judged in (0, 200_000)],
            "evidence_on": latency(work, failing),
            "evidence_off": latency(work, failing, evidence={"enabled": False}),
            "changeovers": _changeovers(work, {**camera, "fps": 20, "deadline_ms": 100, "recipes": {"other": model}}),
        }
