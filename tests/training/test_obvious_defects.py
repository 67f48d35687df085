"""Through `edged train` with no option but the size, on a generated board that lands anywhere."""

import json

import cv2
import numpy as np
import pytest

from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from edged_export.framing.moves import Move
from tests.rig.boards import COMPONENTS, anywhere, board, in_fixture, in_frame, mat, photographed, write_all
from tests.rig.processes import edged, score


def loose(seed, **options):
    return board(seed, anywhere(seed), **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Two defects are filed as good, and every part has two frames."""
    folder, rng = tmp_path_factory.mktemp("boards"), np.random.default_rng(0)
    parts = [loose(seed) for seed in range(48)] + [loose(48, marks=[(0, -15)]), loose(49, without="plug")]
    frames = [np.clip(part + rng.normal(0, 1, part.shape), 0, 255).astype(np.uint8) for part in parts for _ in "ab"]
    write_all(folder / "data/good", frames)
    result = edged("train", folder / "data", "-o", folder / "board.edged", "--size", 160)
    return folder / "board.edged", result


def holds(region, point):
    return 0 <= point[0] - region["x"] <= region["width"] and 0 <= point[1] - region["y"] <= region["height"]


def test_bursts_count_once_and_misfiled_defects_are_named_and_left_out(model):
    path, result = model
    assert "lands in different places" in result.stdout and "counted once: 50" in result.stderr
    named = [line for line in result.stderr.splitlines() if line.startswith("Skipping")]
    assert {int(line.partition(".png")[0][-3:]) // 2 for line in named} == {48, 49}
    inspector = Inspector.load(path)
    assert inspector.calibration.good_parts == 48
    for seed in range(100, 110):
        assert inspector.inspect(Frame(loose(seed, marks=[(0, -15)]))).verdict == "fail"


def test_good_parts_pass_anywhere_and_in_other_light(model):
    inspector = Inspector.load(model[0])
    pictures = (cv2.convertScaleAbs(loose(seed), alpha=[0.85, 1, 1.15][seed % 3]) for seed in range(100, 190))
    assert sum(inspector.inspect(Frame(pixels)).verdict != "pass" for pixels in pictures) <= 5


def test_what_is_absent_is_missing_where_it_belongs(model):
    inspector = Inspector.load(model[0])
    for seed, (name, (left, top, right, bottom)) in enumerate(COMPONENTS.items(), 100):
        finding = inspector.inspect(Frame(loose(seed, without=name)))
        assert (finding.verdict, finding.kind) == ("fail", "missing"), name
        assert name != "chip" or finding.branches["absence"] > 10
        assert holds(finding.regions[0], in_frame(anywhere(seed), (left + right) / 2, (top + bottom) / 2)), name
    finding = inspector.inspect(Frame(photographed(mat(0), np.random.default_rng(0))))
    assert (finding.verdict, finding.kind) == ("fail", "missing") and holds(finding.regions[0], (160, 144))
    assert finding.score > finding.threshold
    assert inspector.inspect(Frame(loose(0) // 30)).verdict == "not_inspected", "a blind camera is not an empty belt"


def test_a_wrong_colour_a_stain_and_a_foreign_object_fail_and_are_not_missing(model):
    inspector = Inspector.load(model[0])
    beside = cv2.circle(loose(100), (308, 12), 8, (255, 255, 255), cv2.FILLED)
    findings = [inspector.inspect(Frame(one)) for one in (beside, loose(100, marks=[(-50, 24)]))]
    assert [(finding.verdict, finding.kind) for finding in findings] == [("fail", None)] * 2
    assert holds(findings[0].regions[0], (308, 12)) and holds(findings[1].regions[0], in_frame(anywhere(100), -50, 24))
    assert inspector.inspect(Frame(loose(100, colour=(80, 80, 140)))).verdict == "fail"


def test_the_daemon_gives_what_score_gives_and_tells_of_the_light(tmp_path, model, line, hear):
    dimmed = [cv2.convertScaleAbs(loose(seed), alpha=0.85) for seed in range(100, 118)]
    folder = write_all(tmp_path / "frames", [loose(99, without="chip"), *dimmed])
    rows = score(model[0], folder)
    line({"source": folder, "model": model[0]})
    for row, verdict in zip(rows, sorted(hear.wait("cap/verdict", len(rows)), key=lambda v: v["part_id"]), strict=True):
        assert all(verdict[key] == value for key, value in row.items() if key != "path")
    assert rows[0]["kind"] == "missing" and "darker" in hear.wait("cap/alarm/light_changed")[0]["detail"]
    assert json.loads(edged("bench", model[0], "--seconds", 0.1, "--json").stdout)["frame"] == "320x288"


def test_a_fixture_survives_a_nudge_and_a_part_out_of_its_place_does_not(tmp_path):
    write_all(tmp_path / "data/good", map(in_fixture, range(40)))
    assert "a fixed scene" in edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", 160).stdout
    inspector = Inspector.load(tmp_path / "m.edged")
    nudged = (Move.at_random(np.random.default_rng(seed)).apply(in_fixture(seed)) for seed in range(100, 140))
    assert sum(inspector.inspect(Frame(pixels)).verdict != "pass" for pixels in nudged) <= 3
    assert inspector.inspect(Frame(in_fixture(100, shift=12))).verdict == "fail"
    finding = inspector.inspect(Frame(photographed(mat(0, fixture=True), np.random.default_rng(0))))
    assert (finding.verdict, finding.kind) == ("fail", "missing")


def test_the_stacker_locates_and_leaves_misfiled_defects_out(tmp_path):
    places = np.random.default_rng(0).integers((-50, -25), (50, 25), (14, 2)).tolist()
    write_all(tmp_path / "data/good", [*map(loose, range(50)), loose(50, without="chip"), loose(51, without="label")])
    write_all(tmp_path / "data/spot", (loose(60 + at, marks=[place]) for at, place in enumerate(places)))
    result = edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--method", "stacker", "--size", 64)
    assert "lands in different places" in result.stdout and "050.png" in result.stderr and "051.png" in result.stderr
    inspector = Inspector.load(tmp_path / "m.edged")
    assert inspector.inspect(Frame(loose(100, without="chip"))).verdict == "fail"
    assert inspector.inspect(Frame(cv2.circle(loose(100), (9, 9), 8, (255, 255, 255), cv2.FILLED))).verdict == "fail"
    assert sum(inspector.inspect(Frame(loose(seed))).verdict != "pass" for seed in range(100, 140)) <= 4
