"""Input past a limit is refused by name, within a cap on memory and processor time."""

import json
import os
import resource
import shutil
import zipfile

import numpy as np
import psutil
import pytest

from edged.pictures.writing import write_picture
from tests.rig.forms import claiming
from tests.rig.parts import cap, write_series
from tests.rig.processes import EDGED, Daemon, edged

MEMORY_CAP, SECONDS_CAP = 1_200_000_000, 20
SUFFIXES = (".bmp", ".jpg", ".png", ".ppm", ".tif")


def capped():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # libraries reserve memory for each core
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP,) * 2)


@pytest.fixture
def vast(tmp_path):
    (folder := tmp_path / "data/good").mkdir(parents=True)
    for suffix in SUFFIXES:
        (folder / f"header-{suffix[1:]}{suffix}").write_bytes(claiming(60_000, 60_000, suffix))
    (folder / "header-wide.png").write_bytes(claiming(2**31 - 1, 100))
    with (folder / "long.png").open("wb") as file:
        file.truncate(50 * 10**9)
    return folder


def names_the_limits(text):
    return text.count("limit of 120,000,000 pixels") == 6 and text.count("the limit is 1,000,000,000") == 1


def test_pictures(vast, stacker, line, hear):
    assert names_the_limits(edged("score", stacker, vast, preexec_fn=capped).stdout)
    assert names_the_limits(edged("evaluate", stacker, vast.parent, preexec_fn=capped).stderr)
    daemon = line({"source": vast, "model": stacker})
    assert names_the_limits(json.dumps(hear.wait("cap/verdict", 7))) and daemon.peak_mb() < 300

    write_series(vast, 3)
    write_series(vast.with_name("chip"), 5, "chip")
    said = edged("train", vast.parent, "-o", vast / "m", "--method", "stacker", preexec_fn=capped, status=2).stderr
    assert names_the_limits(said) and "found 3 good and 5 defective" in said


@pytest.mark.parametrize("fault", ["bomb", "escape", "long"])
def test_models(tmp_path, stacker, caps, broker, fault):
    model = shutil.copy(stacker, tmp_path / "bad.edged")
    with zipfile.ZipFile(model, "a") as file:
        file.writestr("../../x" if fault == "escape" else "x", b"")
        file.filelist[-1].file_size = 50 * 10**9 * (fault == "bomb")
    if fault == "long":
        os.truncate(model, 50 * 10**9)
    with Daemon(tmp_path, broker.port, {"cap": {"source": caps, "model": model}}) as daemon:
        for command in (["score", model, caps], ["evaluate", model, caps], ["run", daemon.config]):
            said = edged(*command, status=2, preexec_fn=capped).stderr
            assert "bad.edged" in said and ("points outside" if fault == "escape" else "is 2,000,000,000") in said


def test_training_holds_no_pictures_in_memory(tmp_path):
    """Ten times as many pictures, of 3 MB each, against the 1.1 GB that keeping them would take."""
    peaks, large = [], np.tile(cap(0), (5, 6, 1))
    for count in (40, 400):
        for number in range(count):
            if not (path := tmp_path / f"data/good/{number}.jpg").exists():
                write_picture(path, np.roll(large, number, 1))
        process = psutil.Popen([*EDGED, "train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", "64"])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss / 1000)
    assert peaks[1] - peaks[0] < 300
