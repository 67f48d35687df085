"""edged against its peers, each on the same one core."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import joblib
import numpy as np
from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D
from threadpoolctl import threadpool_limits

from benchmarks.common import CACHE, SETS, in_test, parts_of, processor, timed
from edged.model.archive import write_archive
from edged.parallel import cores
from edged.pictures.reading import read_frame
from edged.pictures.writing import write_picture
from edged_export.freezing.model_file import assemble
from edged_export.options import Options
from edged_export.stacker.features import FLOOR
from edged_export.stacker.presets import PRESETS
from edged_export.stacker.train import fit

ROOT = Path(__file__).parents[1]
PEERS = ["anomalib==2.9.*", "openvino", "onnx", "onnxruntime", "faiss-cpu", "pydantic"]
CORE = min(os.sched_getaffinity(0))
FEW, ROUNDS = 20, 3


def _peers(*arguments):
    python = CACHE / "peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", CACHE / "peers"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True)
    # Where they are timed, the peers get their libraries' own defaults for threads.
    dropped = ("OMP_", "OPENBLAS_") if arguments[0] == "speed" else ()
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env |= {"PYTHONPATH": f"{ROOT}:{ROOT / 'export'}", "PYTHONWARNINGS": "ignore"}
    command = [python, "-P", ROOT / "benchmarks/peers.py", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout.splitlines()[-1])


def peer_accuracy(data):
    return _peers("accuracy", *(data / name for name in SETS))


def write_bmps(folder, parts, count):
    """`count` 512 px BMP files, each with its depth picture if it has one."""
    for index, part in enumerate(parts[:40]):
        frame = part.read()
        write_picture(folder / f"rgb/{index:06}.bmp", cv2.resize(frame.pixels, (512, 512)))
        if frame.depth is not None:
            depth = cv2.resize(frame.depth, (512, 512), interpolation=cv2.INTER_NEAREST)
            write_picture(folder / f"depth/{index:06}.png", depth)
    for first in [sorted(kind.iterdir()) for kind in folder.iterdir()]:
        for index in range(len(first), count):
            first[0].with_stem(f"{index:06}").hardlink_to(first[index % len(first)])
    return folder / "rgb"


def further_file_ms(model, folder):
    """What each further file adds to `edged score`: start-up is subtracted."""
    files = sorted(folder.iterdir())
    many, few = (
        min(timed("score", model, *paths, "--json", cores=str(CORE)) for _ in range(ROUNDS))
        for paths in ([folder], files[:FEW])
    )
    return 1000 * (many - few) / (len(files) - FEW)


def _one_core_ms(run, files):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CORE})
    times = []
    with threadpool_limits(1):
        for path in files:
            started = time.perf_counter()
            run(path)
            times.append(time.perf_counter() - started)
    os.sched_setaffinity(0, allowed)
    return 1000 * float(np.median(times))


def _unfrozen(fitted, view):
    """The same fitted stacker, through Kymatio and the libraries' own predictions."""
    preset, (width, height) = PRESETS["line"], view.size
    transform = ScatteringNumPy2D(preset.scales, (height, width), preset.angles)

    def score(path):
        picture = view.sample(read_frame(path))["pixels"][..., 0] / np.float32(255)
        paths = transform(picture).reshape(-1, height * width >> 2 * preset.scales)
        small = cv2.resize(picture, None, fx=1 / preset.shrink, fy=1 / preset.shrink, interpolation=cv2.INTER_AREA)
        pooled = np.log(np.concatenate([paths.mean(1), paths.max(1), paths.std(1)]) + FLOOR)
        return fitted.stack.score(
            fitted.raw_scores(
                {"pca": small.reshape(1, -1), "scattering": pooled[None], "cells": np.log(paths.T + FLOOR)[None]}
            )
        )

    return score


def _stacker(parts, work):
    options = Options(method="stacker")
    with joblib.parallel_config(n_jobs=cores()):
        trained, fitted = fit([parts], options)
    write_archive(CACHE / "models/stacker.edged", assemble("stacker", trained, options))
    folder = write_bmps(work / "many", _mixed(parts), 3000)
    files, picture = sorted(folder.iterdir())[:60], np.random.default_rng(0).random((128, 128), np.float32)
    transform = ScatteringNumPy2D(3, (128, 128), 8)
    return {
        "edged": further_file_ms(CACHE / "models/stacker.edged", folder),
        "kymatio": _one_core_ms(lambda _: transform(picture), files),
        "unfrozen": _one_core_ms(_unfrozen(fitted, trained.samples.view), files),
    }


def _mixed(parts):
    """Half good and half defective, so that finding regions is timed too."""
    kinds = ([part for part in in_test(parts) if part.defective == defective] for defective in (False, True))
    return [part for pair in zip(*kinds, strict=False) for part in pair]


def speed(data):
    bottle, glands = parts_of(data, "bottle"), parts_of(data, "cable_gland", geometry=True)
    models = CACHE / "models"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        pairs = write_bmps(work / "pairs", _mixed(glands), 220)
        return {
            "processor": processor(),
            "cores": cores(),
            "fit_s": timed("train", data / "bottle", "-o", models / "fusion.edged"),
            "peers": _peers("speed", data / "bottle/train/good", work),
            "fusion": further_file_ms(models / "fusion.edged", write_bmps(work / "some", _mixed(bottle), 420)),
            "gland_colour": further_file_ms(models / "fusion-cable_gland-0.edged", pairs),
            "gland_geometry": further_file_ms(models / "fusion-3d-line.edged", pairs),
            "stacker": _stacker(bottle, work),
        }
