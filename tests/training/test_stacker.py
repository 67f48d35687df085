import json
import shutil

import cv2
import numpy as np
import pytest
from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D

from edged.errors import EdgedError
from edged.model.archive import load_archive
from edged.model.inspector import Inspector
from edged.model.session import Session
from edged.pictures.frame import Frame
from edged_export.freezing.graph import Graph
from edged_export.freezing.model_file import require_parity
from edged_export.stacker.features import Scaling
from edged_export.stacker.frozen_learners import freeze_learner
from edged_export.stacker.learners import BASE_GRIDS, fit_learner, raw_score
from edged_export.stacker.scattering import Scattering
from tests.rig.parts import BLUE, cap
from tests.rig.processes import edged


@pytest.mark.parametrize(("shape", "angles"), [((128, 128), 8), ((128, 128), 4), ((72, 224), 4)])
def test_scattering_matches_kymatio(shape, angles):
    picture = cv2.resize(cap(0, "scratch")[:150, 20:, 2], shape[::-1]).astype(np.float32) / 255
    graph = Graph()
    paths = Scattering(*shape, 3, angles).freeze(graph, graph.input("x", np.float32, shape))
    ours = Session(graph.serialise({"paths": paths}))({"x": picture})["paths"]
    theirs = ScatteringNumPy2D(3, shape, angles)(picture)
    assert ours.shape == (len(theirs), theirs[0].size)
    for pool in (np.mean, np.max, np.std):
        np.testing.assert_allclose(pool(ours, 1), pool(theirs, (1, 2)), rtol=0.02)
    assert np.abs(ours - theirs.reshape(ours.shape)).max() < 0.01 * theirs[1:].max()


def test_leaving_out_the_finest_second_order_paths_changes_no_other():
    graph = Graph()
    picture = graph.input("x", np.float32, (64, 64))
    outputs = {str(first): Scattering(64, 64, 3, 4, first).freeze(graph, picture) for first in (0, 1)}
    every, fewer = Session(graph.serialise(outputs))({"x": np.float32(cap(0, "scratch")[60:124, 60:124, 2])}).values()
    np.testing.assert_allclose(fewer, np.delete(every, np.s_[1 + 3 * 4 : -4 * 4], axis=0), rtol=1e-5)


@pytest.mark.parametrize("kind", [*BASE_GRIDS, "logistic_regression"])
def test_learners_agree_on_split_values_and_a_step_to_each_side(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 4)).astype(np.float32)
    rows[:, 3] = 1
    learner = fit_learner(
        kind, BASE_GRIDS.get(kind, [{}])[0], rows, rows[:, 0] * rows[:, 1] + rng.normal(0, 0.5, 300) > 0, 20, 0
    )
    graph = Graph()
    model = graph.model({"raw": graph.to_float(freeze_learner(graph, learner, graph.input("row", np.float32, [1, 4])))})
    nodes = {a.name: a for node in model.graph.node for a in node.attribute}
    trials = list(rows)
    if "nodes_values" in nodes:
        for feature, value in zip(
            nodes["nodes_featureids"].ints, np.float32(nodes["nodes_values"].floats), strict=True
        ):
            for near in (np.nextafter(value, -9), value, np.nextafter(value, 9)):
                trials.append(np.where(np.arange(4) == feature, near, rows[rng.integers(300)]))
    session = Session(model.SerializeToString())
    frozen = [session({"row": row[None]})["raw"].item() for row in trials]
    np.testing.assert_allclose(frozen, raw_score(learner, np.array(trials)), atol=1e-5)


@pytest.mark.parametrize("wrong", [0.3, np.nan])
def test_export_fails_on_one_bad_row(wrong):
    with pytest.raises(EdgedError, match="export failed"):
        require_parity(np.append(np.zeros(999), wrong), np.zeros(1000), 1e-4)


def test_no_row_is_scaled_to_where_rounding_decides_lightgbms_split():
    rows = np.random.default_rng(0).random((31, 40), np.float32)
    assert np.abs(Scaling.fit("pca", rows, np.arange(31) < 9, 0)(rows)).min() > 1e-6


def test_the_graph_itself_fails_what_looks_like_nothing_it_knows(stacker):
    """Without the help of the image-health check."""
    inspector, good = Inspector.load(stacker), cap(0)
    session = Session(load_archive(stacker).members["main.onnx"])
    noise = np.random.default_rng(0).integers(0, 255, good.shape, np.uint8)
    for pixels in (
        good * 0,
        good * 0 + 255,
        cv2.GaussianBlur(good, (0, 0), 3),
        noise,
        255 - good,
        np.roll(good, 60, 1),
    ):
        assert session(inspector.view.sample(Frame(pixels)))["score"].item() > inspector.calibration.threshold


def test_line_reports_every_learner_from_cross_validation(tmp_path, stacker, caps):
    figures = json.loads(edged("evaluate", stacker, caps, "--json", "--report", tmp_path / "report.html").stdout)
    assert figures["left_out"]["fitted_or_calibrated"] == 104 and figures["basis"].startswith("cross-validation")
    assert figures["auroc"] > 0.95 and len(figures["learners"]) == 14
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == 3 and "from cross-validation in training" in page
    assert "http" not in page.replace("data:image", "").partition("base64")[0] and all(
        name in page for name in figures["learners"]
    )


def test_paper_pools_products_repeatably_and_holds_out_a_fifth(tmp_path, caps, blue_caps):
    messy = shutil.copytree(caps, tmp_path / "messy")
    (messy / "good").rename(messy / "OK")
    shutil.copy(messy / "OK/good-0000.png", messy / "OK/z copy.png")
    (messy / "OK/broken.png").write_text("x")
    arguments = "--method", "stacker", "--preset", "paper", "--size", 64, "--seed", 3
    edged("train", caps, blue_caps, "-o", tmp_path / "a.edged", *arguments)
    result = edged("train", messy, blue_caps, "-o", tmp_path / "b.edged", *arguments)
    assert "broken.png" in result.stderr and "1 copies, 1 unreadable" in result.stdout
    first, second = (load_archive(tmp_path / name) for name in ("a.edged", "b.edged"))
    assert first.members == second.members
    assert first.manifest.figures["good"] + first.manifest.figures["defective"] == 150 // 5
    assert Inspector(first).inspect(Frame(cap(0, colour=BLUE))).score is not None
