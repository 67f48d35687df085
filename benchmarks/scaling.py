"""Time and peak memory of each command, on generated parts from small to large."""

import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from edged.pictures.writing import write_picture
from edged_export.demo.parts import DEFECTS, make_cap
from tests.rig.mqtt import Mosquitto
from tests.rig.processes import EDGED, Daemon, edged

LIGHT, HEAVY = [("fusion", "line"), ("stacker", "line"), ("stacker", "paper")], ("fusion", "paper")
# Pictures, their side in pixels, and the models. 4472 px is 20 megapixels.
CASES = (
    (20, 256, [*LIGHT, HEAVY]),
    (200, 256, LIGHT),
    (5000, 256, LIGHT),
    (20, 4472, [*LIGHT, HEAVY]),
)
# Dinomaly's steps each cost the same whatever the pictures, and would hide everything that grows.
FEW_STEPS = ("--steps", 20)


def _write(folder, count, side):
    rng = np.random.default_rng(0)
    for index in range(count):
        defect = DEFECTS[index % 3] if index % 4 == 3 else None
        pixels = cv2.resize(make_cap(rng, defect, 192).pixels, (side, side))
        write_picture(folder / (defect or "good") / f"{index}.jpg", pixels)
    return folder


def _measure(*arguments):
    """Seconds, and the peak megabytes of the command with its workers."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen([*EDGED, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            time.sleep(0.05)
    assert process.returncode == 0, arguments
    return time.perf_counter() - started, peak / 1e6


def _serve(work, model, folder):
    """Seconds to readiness, and the model's median milliseconds."""
    with (
        Mosquitto(work).start() as broker,
        Daemon(work, broker.port, {"cap": {"source": folder, "model": model}}) as daemon,
    ):
        started = time.perf_counter()
        daemon.start()
        ready = time.perf_counter() - started
    return ready, json.loads(edged("bench", model, "--seconds", 1, "--json").stdout)["p50_ms"]


def scale(_data):
    rows = []
    for count, side, models in CASES:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            folder, model = _write(work / "parts", count, side), work / "model.edged"
            for method, preset in models:
                row = {"pictures": count, "side": side, "model": f"{method} `{preset}`"}
                steps = FEW_STEPS * ((method, preset) == HEAVY)
                row["train"] = _measure("train", folder, "-o", model, "--method", method, "--preset", preset, *steps)
                row["score"] = _measure("score", model, folder)
                row["evaluate"] = _measure("evaluate", model, folder, "--report", work / "report.html")
                rows.append(row | {"daemon": _serve(work, model, folder)})
                print(rows[-1], flush=True)
    return rows
