"""A million frames from a capture process to a real broker, beside a camera that never connects."""

import tempfile
import time
from pathlib import Path

import cv2
import psutil

from benchmarks.common import small_stacker
from tests.rig.cameras import capture_processes
from tests.rig.mqtt import Mosquitto
from tests.rig.parts import cap
from tests.rig.processes import Daemon

WARM_UP, FRAMES = 50_000, 1_000_000


def _usage(daemon):
    """The least of several looks, since the absent camera's attempts come and go."""
    process, looks = psutil.Process(daemon.process.pid), []
    for _ in range(20):
        looks.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
        time.sleep(0.1)
    lasting = [*daemon.workers(), min(capture_processes(daemon), key=psutil.Process.create_time)]
    children = sum(child.memory_info().rss for child in lasting) / 1e6
    memory, threads, descriptors = map(min, zip(*looks, strict=True))
    return {"memory_mb": memory + children, "threads": threads, "descriptors": descriptors}


def soak(_data):
    model, usage = small_stacker(), []
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        writer = cv2.VideoWriter(str(work / "belt.avi"), cv2.VideoWriter.fourcc(*"I420"), 30, cap(0).shape[:2])
        for pixels in [cap(number, None if number else "chip") for number in range(50)] * 10:
            writer.write(pixels)
        writer.release()
        stations = {
            "cap": {"source": "belt.avi", "model": model, "loop": True},
            "absent": {"source": "/dev/video99", "model": model},
        }
        with (
            Mosquitto(work).start() as broker,
            Daemon(work, broker.port, stations, evidence={"max_mb": 20}).start() as daemon,
        ):
            for goal in (WARM_UP, WARM_UP + FRAMES):
                while daemon.metric("edged_verdicts_total") < goal:
                    time.sleep(2)
                usage.append(_usage(daemon))
                print(usage, flush=True)
            return {"frames": FRAMES, "usage": usage, "reconnects": daemon.metric("edged_camera_failures_total")}
