"""Defects and reviewed frames teach fusion, and both methods name what they were taught."""

import json
import os
import shutil

import cv2
import numpy as np
import pytest

from edged.errors import BadInput
from edged.model.archive import load_archive
from edged.model.inspector import Inspector
from edged.model.kinds import kind_number
from edged.pictures.frame import Frame
from edged.pictures.writing import write_picture
from edged_export.data.layouts import list_pictures
from edged_export.data.survey import survey
from edged_export.kinds import kinds_of
from tests.rig.parts import SIDE, cap, write_series
from tests.rig.processes import edged

RING = '=ring <b>"é'


def speckled(seed, mark=None, *, other_day=False):
    """Good caps have flow marks of all shapes, which hide a faint ring from a model that was never shown one."""
    rng, pixels = np.random.default_rng([3, seed]), cap(seed, mark if mark in ("stain", "chip") else None)
    places = (SIDE / 2 + rng.uniform(-38, 38, (4, 2))).astype(int).tolist()
    for place in places[: rng.integers(1, 4)]:
        corners = place + rng.integers(-9, 10, (rng.integers(2, 6), 2))
        shade = (pixels[place[1], place[0]] * rng.uniform(0.5, 1.4, 3)).tolist()
        cv2.polylines(pixels, [corners], False, shade, int(rng.integers(1, 4)), cv2.LINE_AA)
    drawn = np.zeros((SIDE, SIDE), np.uint8)
    if mark == "ring":
        cv2.circle(drawn, places[3], 7, 255, 2, cv2.LINE_AA)
        pixels = cv2.add(pixels, cv2.merge([drawn // 14] * 3))
    if mark == "print":
        cv2.putText(drawn, "#", (places[3][0] - 16, places[3][1] + 16), cv2.FONT_HERSHEY_SIMPLEX, 1.5, 255, 4)
        pixels[drawn > 0] = (90, 255, 60)
    if other_day:
        pixels = cv2.add(pixels, (4, 0, -4, 0))
    return pixels


def findings(model, mark, count=20, **options):
    inspector = Inspector.load(model)
    return [inspector.inspect(Frame(speckled(1000 + seed, mark, **options))) for seed in range(count)]


def failed(model, mark, **options):
    return sum(finding.verdict == "fail" for finding in findings(model, mark, **options))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Both have the same good parts and the same `test/`. The taught rings were photographed on another day."""
    work = tmp_path_factory.mktemp("teaching")
    for seed in range(70):
        write_picture(work / f"untaught/train/good/{seed}.png", speckled(seed))
    for seed in range(100, 106):
        write_picture(work / f"untaught/test/only in test/{seed}.png", speckled(seed, "ring"))
    taught = shutil.copytree(work / "untaught", work / "taught")
    for seed in range(200, 208):
        write_picture(taught / f"train/{RING}/{seed}.png", speckled(seed, "ring", other_day=True))
    for seed in range(300, 303):
        write_picture(taught / f"train/stain/{seed}.png", speckled(seed, "stain"))
    write_picture(taught / "train/stain/misfiled.png", cap(400))
    write_picture(work / "reviewed/good/1.png", speckled(500, "print"))
    write_picture(work / "reviewed/good/2.png", speckled(501, "print"))
    (work / "reviewed/reviewed.json").write_text('{"format_version": 1}')
    result = edged("train", work / "untaught", taught, work / "reviewed", "-o", work, "--size", SIDE)
    return work / "untaught.edged", work / "taught.edged", result


def test_a_taught_defect_is_caught_and_the_day_of_its_pictures_is_not(models):
    untaught, taught, _ = models
    assert failed(untaught, "ring") <= 8 and failed(taught, "ring") >= 16
    assert failed(taught, None) <= 1 and failed(taught, None, other_day=True) <= 1


def test_kinds_are_named_and_an_untaught_one_still_fails_without_a_name(models):
    untaught, taught, _ = models
    assert load_archive(taught).manifest.kinds == [RING, "stain"]
    for mark, kind in (("ring", RING), ("stain", "stain")):
        assert sum(finding.kind == kind for finding in findings(taught, mark)) >= 15
    chips = [finding.kind for finding in findings(taught, "chip") if finding.verdict == "fail"]
    assert len(chips) + 1 >= failed(untaught, "chip") >= 12 and set(chips) <= {None, "missing"}
    assert all(finding.kind is None for finding in findings(taught, None) if finding.verdict == "pass")


def test_parts_like_a_reviewed_false_reject_pass(models):
    untaught, taught, _ = models
    assert failed(untaught, "print") >= 18 and failed(taught, "print") <= 4
    both = cv2.min(speckled(1000, "print"), speckled(1000, "stain"))
    assert Inspector.load(taught).inspect(Frame(both)).verdict == "fail"


def test_training_tells_the_gain_and_names_a_defect_that_looks_good(models):
    untaught, taught, result = models
    teaching = load_archive(taught).manifest.figures["teaching"]
    assert teaching["defects"] == 12 and teaching["caught_untaught"] + 3 <= teaching["caught_taught"] < 12
    assert f"Taught 12 defects: {teaching['caught_taught']} are caught when each is left out" in result.stdout
    assert "misfiled.png: it looks like every good part" in result.stderr
    assert f"stain ({kind_number('stain')})" in result.stdout
    manifest = load_archive(untaught).manifest
    assert manifest.kinds == [] and manifest.figures["teaching"] is None and manifest.figures["defective"] == 6


def test_one_defect_with_a_mask_is_enough(tmp_path):
    for seed in range(40):
        write_picture(tmp_path / f"data/good/{seed}.png", speckled(seed))
    write_picture(tmp_path / "data/ring/0.png", speckled(203, "ring"))
    write_picture(tmp_path / "data/ground_truth/ring/0_mask.png", cv2.absdiff(speckled(203, "ring"), speckled(203)))
    edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", SIDE)
    assert failed(tmp_path / "m.edged", "ring") >= 12 and failed(tmp_path / "m.edged", None) <= 1


@pytest.mark.parametrize("method", ["fusion", "stacker"])
def test_both_methods_name_new_defects(request, method, tmp_path):
    model = request.getfixturevalue(method)
    for kind in ("scratch", "stain", "chip"):
        write_series(tmp_path / kind, 10, kind, first=700)
    write_series(tmp_path / "good", 1)
    named = json.loads(edged("evaluate", model, tmp_path, "--json").stdout)["named_by_kind"]
    right, caught = np.sum(list(named.values()), axis=0)
    assert named.keys() == {"scratch", "stain", "chip"} and caught >= 25 and right >= 0.8 * caught
    assert "(stain)" in edged("score", model, tmp_path / "stain").stdout


def test_a_kinds_name_and_number_do_not_depend_on_how_its_folder_was_spelt(tmp_path):
    assert [kind_number(kind) for kind in (None, "missing", "scratch", "Scratch")] == [0, 1, 26891, 26891]
    folders = ["train/good", "train/Be\u0301cquet", "test/b\xe9cquet", "train/MISSING", os.fsdecode(b"train/l\xe4rm")]
    for seed, folder in enumerate(folders):
        write_picture(tmp_path / folder / "0.png", cap(seed))
    assert kinds_of(survey(list_pictures(tmp_path), geometry=False).parts) == ["B\xe9cquet", "l\\xe4rm", "missing"]


def test_two_kinds_with_one_number_are_refused(tmp_path):
    by_number = {}
    pair = next(
        (other, name)
        for name in map(str, range(9999))
        if (other := by_number.setdefault(kind_number(name), name)) != name
    )
    for seed, folder in enumerate(["good", *pair]):
        write_picture(tmp_path / folder / "0.png", cap(seed))
    with pytest.raises(BadInput, match="the same number in the PLC: rename one"):
        kinds_of(survey(list_pictures(tmp_path), geometry=False).parts)


def test_a_test_pictures_mask_is_not_taught_with_its_namesake(tmp_path):
    for name in ("train/good/0", "train/dent/0", "train/dent/1", "test/dent/0"):
        write_picture(tmp_path / f"{name}.png", cap(0))
    for name in ("0", "1"):
        write_picture(tmp_path / f"ground_truth/dent/{name}_mask.png", cap(0))
    masked = {(picture.split, picture.path.stem) for picture in list_pictures(tmp_path) if picture.mask}
    assert masked == {("test", "0"), ("train", "1")}
