"""V4L2 and GigE Vision, as near to the real thing as a PC without a camera gets."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from edged.config.schema import CameraConfig
from edged.config.source import Source
from edged.errors import BadInput
from edged.sources.camera import connect
from edged.sources.readers.v4l2 import _Format, _frame
from tests.rig.parts import cap

ROOT = Path(__file__).parents[2]
BUFFERS = np.random.default_rng(0).integers(0, 256, (4, 4096), np.uint8)


@pytest.fixture
def v4l2(tmp_path, monkeypatch):
    build = ["gcc", "-shared", "-fPIC", "-o", tmp_path / "fake.so", ROOT / "tests/rig/fake_v4l2.c"]
    subprocess.run(build, check=True)
    BUFFERS.tofile(tmp_path / "video")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "fake.so"))

    def first_shots(pixel_format):
        monkeypatch.setenv("FAKE_FORMAT", pixel_format)
        source, config = Source("device", str(tmp_path / "video")), CameraConfig.model_construct(trigger="camera")
        with contextlib.closing(connect(source, config, threading.Event())) as shots:
            return list(islice(filter(None, shots), 6))

    return first_shots


@pytest.mark.parametrize(("pixel_format", "dtype"), [("GREY", "u1"), ("Y16 ", "<u2")])
def test_a_v4l2_device_keeps_its_format_and_its_damaged_frames_are_refused(v4l2, pixel_format, dtype):
    shots = v4l2(pixel_format)
    reasons = [shot.problem and shot.problem.reason for shot in shots]
    assert reasons == [None, None, "frame damaged in transfer", None, "frame lost by the camera", None]
    assert np.array_equal(shots[1].frame.pixels, BUFFERS[1, :64].view(dtype).reshape(4, -1)[:, :6])
    assert time.monotonic() - shots[-1].captured > 1, "the driver's own timestamp"


def test_a_v4l2_device_in_colour_or_in_a_format_that_is_not_read(v4l2):
    assert v4l2("YUYV")[0].frame.pixels.shape == (4, 6, 3)
    with pytest.raises(BadInput, match="the format H264"):
        v4l2("H264")


@pytest.mark.parametrize("padding", [0, 4])
def test_padded_rows_of_three_planes_keep_their_colours(padding):
    planes = cv2.cvtColor(cap(0, side=96), cv2.COLOR_BGR2YUV_I420)
    brightness = np.pad(planes[:96], [(0, 0), (0, padding)])
    colour = np.pad(planes[96:].reshape(-1, 48), [(0, 0), (0, padding // 2)])
    form = _Format(width=96, height=96, pixelformat=b"YU12", bytesperline=96 + padding)
    frame = _frame(memoryview(brightness.tobytes() + colour.tobytes()), form, np.empty)
    assert np.array_equal(frame.pixels, cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_I420))


def test_a_gige_camera_gives_whole_frames_and_is_reconnected_when_it_takes_its_control_back(isolated):
    trial = subprocess.run(
        [*isolated, sys.executable, "-m", "tests.rig.gige_trial"], cwd=ROOT, capture_output=True, text=True
    )
    assert trial.returncode == 0, trial.stderr
    outcome, limit = json.loads(trial.stdout.splitlines()[-1]), Path("/proc/sys/net/core/rmem_max")
    assert outcome["statuses"][:3] == [None, "the camera has taken its control back", None]
    assert outcome["whole"] >= 23 or int(limit.read_text()) < 1280 * 1024
