import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from edged.model.archive import load_archive
from edged.model.intervals import share_interval
from tests.rig.processes import edged, score

RELEASED = Path(__file__).parents[1] / "stored/models-0.2.0"


def thresholds_of(model):
    return {name: graph.calibration.threshold for name, graph in load_archive(model).manifest.graphs.items()}


@given(st.integers(1, 3000), st.floats(0, 1))
def test_intervals_are_clopper_pearsons(total, share):
    count = round(share * total)
    assert share_interval(count, total) == pytest.approx(tuple(binomtest(count, total).proportion_ci()), abs=1e-6)


@pytest.mark.parametrize("method", ["fusion", "stacker"])
def test_a_moved_threshold_keeps_the_scores_and_changes_verdicts_and_identity(request, tmp_path, caps, method):
    model, moved = request.getfixturevalue(method), tmp_path / "moved.edged"
    table = edged("threshold", model).stdout
    shares = [[float(one) for one in re.findall(r"([\d.]+)% \(", row)] for row in table.splitlines() if "aiming" in row]
    false_rejects, escapes = map(list, zip(*shares, strict=True))
    assert false_rejects == sorted(false_rejects) and escapes == sorted(escapes, reverse=True) and len(shares) >= 3

    edged("threshold", model, "--false-reject", 0.5, "-o", moved)
    before, after = score(model, caps / "good"), score(moved, caps / "good")
    assert [row["score"] for row in after] == [row["score"] for row in before]
    assert all((row["verdict"] == "fail") == (row["score"] > thresholds_of(moved)["main"]) for row in after)
    assert thresholds_of(moved)["main"] < thresholds_of(model)["main"]
    assert load_archive(moved).digest != load_archive(model).digest
    edged("threshold", moved, "--value", -99, "-o", tmp_path / "all.edged")
    assert json.loads(edged("evaluate", tmp_path / "all.edged", caps, "--json").stdout)["false_reject_rate"] == 1
    assert "takes 999 good parts" in edged("threshold", moved, "--false-reject", 0.001, status=2).stderr


def test_the_graph_for_missing_geometry_moves_along(tmp_path, fusion_3d):
    before = thresholds_of(fusion_3d)
    edged("threshold", fusion_3d, "--value", -0.25, "-o", tmp_path / "moved.edged")
    after = thresholds_of(tmp_path / "moved.edged")
    assert after["main"] == -0.25 and after["colour_only"] < before["colour_only"]


def test_a_released_model_does_what_its_data_allows(tmp_path):
    model, moved = RELEASED / "fusion.edged", tmp_path / "moved.edged"
    assert "Train it again" in edged("threshold", model).stdout
    assert "give --value" in edged("threshold", model, "--false-reject", 0.1, "-o", moved, status=2).stderr
    edged("threshold", model, "--value", 1e6, "-o", moved)
    before, after = (score(one, RELEASED / "pictures") for one in (model, moved))
    assert [row["score"] for row in after] == [row["score"] for row in before]
    assert "fail" in {row["verdict"] for row in before} - {row["verdict"] for row in after}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["-o", "new"], "needs the new threshold"),
        (["--value", "nan"], "give a number"),
        (["--false-reject", 2], "0.01 is 1%"),
        (["--value", 1, "--false-reject", 0.1], "not both"),
        (["--value", 1, "-o", RELEASED / "fusion.edged"], "one of this command's inputs"),
    ],
)
def test_mistakes_are_named(tmp_path, options, said):
    assert said in edged("threshold", RELEASED / "fusion.edged", *options, status=2, cwd=tmp_path).stderr
