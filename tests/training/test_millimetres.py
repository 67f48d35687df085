"""Lengths in millimetres, and the limit under which a blemish fails no part."""

import cv2
import numpy as np
import pytest

from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from edged.pictures.writing import write_picture
from edged_export.demo.parts import BELT
from tests.rig.parts import cap, with_blemish, write_series
from tests.rig.processes import edged

SIDE, CENTRE = 384, (200, 185)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("millimetres") / "good", 40, side=SIDE)


@pytest.fixture(scope="module")
def inspector(good):
    model = good.parent.with_suffix(".edged")
    for seed in range(60, 63):
        write_picture(good.with_name("pit") / f"{seed}.png", with_blemish(cap(seed, side=SIDE), "spot", 13, CENTRE))
    write_picture(good.with_name("missing") / "0.png", np.full((SIDE, SIDE, 3), BELT, np.uint8))
    edged("train", good.parent, "-o", model, "--size", 192, "--mm-per-pixel", 0.1, "--min-defect-mm", 2)
    return Inspector.load(model)


def finding(inspector, *blemishes, scale=1):
    pixels = cap(100, side=SIDE)
    for blemish in blemishes:
        pixels = with_blemish(pixels, *blemish)
    return inspector.inspect(Frame(cv2.resize(pixels, None, fx=scale, fy=scale)))


@pytest.mark.parametrize("scale", [1, 2, 9])
@pytest.mark.parametrize("shape", ["scratch", "spot"])
def test_lengths_are_true_at_any_resolution(inspector, shape, scale):
    for length in (25, 50, 100):
        found = finding(inspector, (shape, length, CENTRE, 0.6), scale=scale)
        assert found.verdict == "fail" and found.regions[0]["length_mm"] == pytest.approx(length / 10, rel=0.15)


def test_small_blemishes_pass_and_hide_nothing(inspector):
    small = [("spot", 13, CENTRE), ("scratch", 15, (150, 230), 1)]
    passed = finding(inspector, *small)
    assert passed.verdict == "pass" and passed.score < passed.threshold
    assert finding(inspector, *small, ("scratch", 40, (230, 140))).verdict == "fail"

    dashes = [("scratch", 16, (160 + 22 * number, 185)) for number in range(4)]
    for scale in (1, 3):
        assert finding(inspector, *small, scale=scale).verdict == "pass"
        assert finding(inspector, *dashes, scale=scale).regions[0]["length_mm"] == pytest.approx(8.2, rel=0.1)

    clean = cap(100, side=SIDE)
    faint = cv2.addWeighted(with_blemish(clean, "scratch", 90, CENTRE), 0.2, clean, 0.8, 0)
    assert inspector.inspect(Frame(with_blemish(faint, "spot", 12, CENTRE))).verdict == "fail"
    assert inspector.inspect(Frame(np.full_like(clean, BELT))).kind == "missing"


def test_the_figures_count_every_defect_and_those_under_the_limit_as_missed(inspector):
    assert inspector.manifest.figures["caught_by_kind"] == {"missing": [1, 1], "pit": [0, 3]}


def test_a_limit_that_the_model_cannot_see_is_refused(good, tmp_path):
    def refusal(*options):
        return edged("train", good, "-o", tmp_path / "m.edged", *options, status=2).stderr

    assert "train with --size" in refusal("--size", 64, "--mm-per-pixel", 0.1, "--min-defect-mm", 0.5)
    assert "a camera with 0.05 mm a pixel" in refusal("--mm-per-pixel", 0.1, "--min-defect-mm", 0.15)
    assert "needs --mm-per-pixel" in refusal("--min-defect-mm", 1)
    assert "above 0" in refusal("--mm-per-pixel", "nan")
