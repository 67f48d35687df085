"""What large frames cost beyond the work that cannot be avoided, and what a second thread gains."""

import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from benchmarks.common import in_test, parts_of, trained
from benchmarks.daemon_cost import latency
from benchmarks.speed import one_core_ms
from edged.memory import reuse_large_blocks
from edged.model.archive import graph_member, load_archive
from edged.model.inspector import Inspector
from edged.model.pixels import grey
from edged.model.session import Session
from edged.pictures.reading import read_frame
from edged.pictures.writing import write_picture
from tests.rig.processes import edged

SIZES = {"5": (2448, 2048), "20": (4936, 4112)}
PRODUCTS = {"mono": "screw", "colour": "bottle"}
FRAMES, ROUNDS, CAMERA_FPS = 4, 7, 2


def _halved(frame):
    return cv2.resize(frame.pixels, (frame.size[0] // 2, frame.size[1] // 2))


def _file_ms(model, files):
    """An inspection, and each step that it cannot do without. They take turns, so that they share any drift."""
    inspector, graph = Inspector.load(model), Session(load_archive(model).member(graph_member("main")))
    frames = [read_frame(path) for path in files]
    assert all(inspector.inspect(frame).score is not None for frame in frames)
    steps = {
        "whole": partial(one_core_ms, inspector.inspect_file, files),
        "decoding": partial(one_core_ms, read_frame, files),
        "one_pass": partial(one_core_ms, _halved, frames),
        "graph": partial(one_core_ms, graph, [inspector.view.sample(frame) for frame in frames]),
    }
    rounds = [{name: step() for name, step in steps.items()} for _ in range(ROUNDS)]
    times = {name: np.median([one[name] for one in rounds]) for name in steps}
    return times | {"paused_graph": _after_a_pause_ms(graph, inspector.view.sample(frames[0]))}


def _after_a_pause_ms(graph, sample):
    """As between a camera's frames. Meanwhile the processor's caches lose the model."""
    times = []
    for _ in range(2 * ROUNDS):
        time.sleep(1 / CAMERA_FPS)
        times.append(one_core_ms(graph, [sample]))
    return np.median(times)


def _camera_ms(work, model, pictures):
    for number, pixels in enumerate(pictures):
        pixels.tofile(work / f"{number}.raw")
    (height, width), form = pictures[0].shape[:2], "BGR" if pictures[0].ndim == 3 else "GRAY8"
    caps = f"video/x-raw,format={form},width={width},height={height},framerate={CAMERA_FPS}/1"
    source = f"gst:multifilesrc location={work}/%d.raw loop=true caps={caps} ! rawvideoparse use-sink-caps=true"
    station = {"source": source, "model": model, "trigger": "camera", "deadline_ms": 1000}
    return latency(work, station, evidence={"enabled": False})["p50"]


def _second_thread(model):
    def median_ms(threads):
        return json.loads(edged("bench", model, "--seconds", 1, "--threads", threads, "--json").stdout)["p50_ms"]

    return np.median([median_ms(1) / median_ms(2) for _ in range(ROUNDS)])


def large_frames(data):
    cv2.setNumThreads(1)
    with mock.patch.dict(os.environ):  # as every `edged` command does; the peers keep their own settings
        reuse_large_blocks()
    rows = []
    for kind, name in PRODUCTS.items():
        model = trained(f"fusion-{name}-0", data / name, "--no-geometry")
        good = [part.read().pixels for part in in_test(parts_of(data, name)) if not part.defective][:FRAMES]
        for megapixels, size in SIZES.items():
            pictures = [cv2.resize(grey(pixels) if kind == "mono" else pixels, size) for pixels in good]
            with tempfile.TemporaryDirectory() as work:
                files = [Path(work) / f"{number}.bmp" for number in range(FRAMES)]
                for path, pixels in zip(files, pictures, strict=True):
                    write_picture(path, pixels)
                times = _file_ms(model, files) | {"camera": _camera_ms(Path(work), model, pictures)}
            rows.append({"kind": kind, "megapixels": megapixels, **times})
    return {"rows": rows, "second_thread": _second_thread(model)}
