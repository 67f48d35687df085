"""Trays of six, made of each set's pictures, against the same parts one at a time."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import SETS, in_test, parts_of, retrained
from edged.model.inspector import Inspector
from edged.model.pixels import resize, size_with_area
from edged.parallel import ordered_map
from edged.pictures.frame import Frame
from edged.pictures.writing import write_picture
from edged_export.demo.parts import make_tray

POCKETS, COLUMNS, MAX_TRAYS, MAX_SIDE, EMPTY_TRIALS = 6, 3, 25, 640, 12


def _pictures(parts, size):
    return [resize(np.atleast_3d(part.read().pixels) * np.ones(3, np.uint8), size) for part in parts]


def _in_sixes(items):
    return [items[start : start + POCKETS] for start in range(0, len(items) - POCKETS + 1, POCKETS)]


def _seconds(inspector, frames):
    started = time.thread_time()
    for frame in frames:
        inspector.inspect(Frame(frame))
    return time.thread_time() - started


def _measure(data, name, work):
    parts, rng = parts_of(data, name), np.random.default_rng(0)
    good = [part for part in parts if part.picture.split == "train"]
    good, test = ([own[at] for at in rng.permutation(len(own))] for own in (good, in_test(parts)))
    good, test = good[: POCKETS * min(MAX_TRAYS, len(good) // POCKETS)], test[: len(test) // POCKETS * POCKETS]
    size = min(good[0].size, size_with_area(good[0].size, MAX_SIDE))
    pictures, tested = _pictures(good, size), _pictures(test, size)
    mat = np.median(np.concatenate([cv2.resize(picture, (16, 16))[[0, -1]].reshape(-1, 3) for picture in pictures]), 0)
    # A surface has no background of its own, and lies on a dark tray.
    background = np.zeros(3) + 10 if name in ("magnetic_tile", "wood") else mat

    for number, six in enumerate(_in_sixes(pictures)):
        write_picture(work / f"trays/good/{number}.bmp", make_tray(rng, six, COLUMNS, background))
    for number, picture in enumerate(pictures):
        write_picture(work / f"single/good/{number}.bmp", picture)
    single = Inspector.load(retrained(f"single-{name}", work / "single"))
    tray = Inspector.load(retrained(f"tray-{name}", work / "trays", "--parts", POCKETS))

    trays, defective = (
        [make_tray(rng, six, COLUMNS, background) for six in _in_sixes(tested)],
        [p.defective for p in test],
    )
    verdicts = {
        "single": [one.verdict for one in ordered_map(single.inspect, map(Frame, tested))],
        "tray": [part["verdict"] for one in ordered_map(tray.inspect, map(Frame, trays)) for part in one.parts],
    }
    figures = {}
    for label, own in verdicts.items():
        rejected, bad = np.array(own) != "pass", np.array(defective)
        figures[label] = {
            "caught": rejected[bad].mean(),
            "rejected": int(rejected[~bad].sum()),
            "good": int((~bad).sum()),
        }
    test_good = [picture for picture, part in zip(tested, test, strict=True) if not part.defective][:POCKETS]
    found = 0
    for trial in range(EMPTY_TRIALS):
        six = [None if number == trial % POCKETS else picture for number, picture in enumerate(test_good)]
        found += (
            tray.inspect(Frame(make_tray(rng, six, COLUMNS, background))).parts[trial % POCKETS]["kind"] == "missing"
        )
    times = [(_seconds(tray, trays[:4]), _seconds(single, tested[: 4 * POCKETS])) for _ in range(3)]
    return figures | {"empty_found": found, "empty": EMPTY_TRIALS, "time": np.median([own / six for own, six in times])}


def trays(data):
    results = {}
    for name in SETS:
        with tempfile.TemporaryDirectory() as work:
            results[name] = _measure(data, name, Path(work))
        print(name, results[name], flush=True)
    return results
