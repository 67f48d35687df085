"""edged against its peers, each on the same one core."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D
from threadpoolctl import threadpool_limits

from benchmarks.common import CACHE, SETS, in_test, parts_of, processor, retrained, timed, trained
from benchmarks.stacker_accuracy import fitted_stacker
from edged.model.archive import write_archive
from edged.model.inspector import Inspector
from edged.parallel import cores
from edged.pictures.reading import read_frame
from edged.pictures.writing import write_picture
from edged_export.freezing.model_file import assemble
from edged_export.options import Options
from edged_export.stacker.features import FLOOR
from edged_export.stacker.presets import PRESETS
from tests.rig.processes import score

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
    dropped = ("OMP_", "OPENBLAS_") if arguments[0] != "accuracy" else ()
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


def further_file_ms(model, folder, rounds=ROUNDS):
    """What each further file adds to `edged score`: start-up is subtracted."""
    files = sorted(folder.iterdir())
    many, few = (
        min(timed("score", model, *paths, "--json", cores=str(CORE)) for _ in range(rounds))
        for paths in ([folder], files[:FEW])
    )
    return 1000 * (many - few) / (len(files) - FEW)


def one_core_ms(run, files):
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
        # Kymatio cannot skip the paths that `line` leaves out.
        paths = np.delete(paths, np.s_[1 + preset.scales * preset.angles : -(preset.angles**2)], axis=0)
        small = cv2.resize(picture, None, fx=1 / preset.shrink, fy=1 / preset.shrink, interpolation=cv2.INTER_AREA)
        pooled = np.log(np.concatenate([paths.mean(1), paths.max(1), paths.std(1)]) + FLOOR)
        return fitted.stack.score(
            fitted.raw_scores(
                {"pca": small.reshape(1, -1), "scattering": pooled[None], "cells": np.log(paths.T + FLOOR)[None]}
            )
        )

    return score


def _unfrozen_ms(parts, folder):
    """This also writes the frozen stacker."""
    options = Options(method="stacker")
    result, fitted = fitted_stacker(parts, "line")
    write_archive(CACHE / "models/stacker.edged", assemble("stacker", result, options))
    return one_core_ms(_unfrozen(fitted, result.samples.view), sorted(folder.iterdir())[:60])


def _locating_ms(model, folder):
    """From a frame in memory to the graph's input, and to the verdict."""
    inspector, frames = Inspector.load(model), [read_frame(path) for path in sorted(folder.iterdir())[:40]] * 3
    looks, look = [], inspector.view.look

    def timed_look(frame):
        started = time.perf_counter()
        found = look(frame)
        looks.append(time.perf_counter() - started)
        return found

    with mock.patch.object(inspector.view, "look", timed_look):
        whole = one_core_ms(inspector.inspect, frames)
    return {"look": 1000 * float(np.median(looks)), "whole": whole}


def _teaching_ms(product, parts, folder, work):
    """An inspection without and with ten taught defects. They take turns, so that the machine's drift is shared."""
    (work / "taught/train").mkdir(parents=True)
    (work / "taught/train/good").symlink_to(product / "train/good")
    for number, part in enumerate([part for part in parts if part.defective][::6][:10]):
        (kind := work / "taught/train" / part.picture.kind).mkdir(exist_ok=True)
        (kind / f"{number}.jpg").symlink_to(part.picture.path)
    models = {"untaught": CACHE / "models/fusion.edged", "taught": retrained("taught", work / "taught")}
    inspectors = {name: Inspector.load(model) for name, model in models.items()}
    frames = [read_frame(path) for path in sorted(folder.iterdir())[:40]]
    rounds = [{name: one_core_ms(one.inspect, frames) for name, one in inspectors.items()} for _ in range(7)]
    return {name: float(np.median([times[name] for times in rounds])) for name in models}


def kymatio_ms():
    transform = ScatteringNumPy2D(3, (128, 128), 8)
    return one_core_ms(transform, np.random.default_rng(0).random((60, 128, 128), np.float32))


def _mixed(parts):
    """Half good and half defective, so that finding regions is timed too."""
    kinds = ([part for part in in_test(parts) if part.defective == defective] for defective in (False, True))
    return [part for pair in zip(*kinds, strict=False) for part in pair]


@contextlib.contextmanager
def _without_avx512(work):
    """For the programs that are started within."""
    subprocess.run(["cc", "-shared", "-fPIC", ROOT / "benchmarks/hide_avx512.c", "-o", work / "hide.so"], check=True)
    with mock.patch.dict(os.environ, LD_PRELOAD=str(work / "hide.so")):
        yield


def _race(work, bottles):
    """Each side's best round. They take turns, because the machine's speed drifts."""

    def best(rounds):
        if not isinstance(rounds[0], dict):
            return min(rounds)
        return {key: best([one[key] for one in rounds]) for key in rounds[0]}

    return best([_round(work, bottles) for _ in range(ROUNDS)])


def _round(work, bottles):
    kymatio = [sys.executable, "-c", "from benchmarks.speed import kymatio_ms; print(kymatio_ms())"]
    return {
        "fusion": further_file_ms(CACHE / "models/fusion.edged", bottles["fusion"], rounds=1),
        "peers": _peers("speed", work),
        "thorough": further_file_ms(CACHE / "models/thorough-bottle.edged", bottles["thorough"], rounds=1),
        "stacker": further_file_ms(CACHE / "models/stacker.edged", bottles["stacker"], rounds=1),
        "kymatio": float(subprocess.check_output(kymatio, cwd=ROOT)),
    }


def _verdicts(bottle):
    return [row for method in ("fusion", "stacker") for row in score(CACHE / f"models/{method}.edged", bottle / "test")]


def speed(data):
    bottle, glands = parts_of(data, "bottle"), parts_of(data, "cable_gland", geometry=True)
    colour = trained("fusion-cable_gland-0", data / "cable_gland", "--no-geometry")
    geometry = trained("fusion-3d-line", data / "cable_gland")
    trained("thorough-bottle", data / "bottle", "--preset", "thorough")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        pairs = write_bmps(work / "pairs", _mixed(glands), 220)
        counts = {"fusion": 620, "thorough": 80, "stacker": 2000}
        good = [part for part in in_test(bottle) if not part.defective]
        bottles = {method: write_bmps(work / method, good, count) for method, count in counts.items()}
        results = {
            "processor": processor(),
            "cores": cores(),
            "fit_s": timed("train", data / "bottle", "-o", CACHE / "models/fusion.edged"),
            "patchcore_fit_s": _peers("fit", data / "bottle", work),
            "gland_colour": further_file_ms(colour, pairs),
            "gland_geometry": further_file_ms(geometry, pairs),
            "locating": {
                "bottle": _locating_ms(CACHE / "models/fusion.edged", bottles["fusion"]),
                "cable_gland": _locating_ms(colour, pairs),
            },
            "teaching": _teaching_ms(data / "bottle", bottle, bottles["fusion"], work),
            "unfrozen": _unfrozen_ms(bottle, bottles["stacker"]),
            "native": _race(work, bottles),
            "avx2": None,
        }
        if {"avx512f", "cpuid_fault"} <= set(Path("/proc/cpuinfo").read_text().split()):
            native = _verdicts(data / "bottle")
            with _without_avx512(work):
                same = [a["verdict"] == b["verdict"] for a, b in zip(native, _verdicts(data / "bottle"), strict=True)]
                results["avx2"] = _race(work, bottles) | {"verdicts": len(same), "same": sum(same)}
        return results
