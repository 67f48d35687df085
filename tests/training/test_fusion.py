import json
import math
import shutil

import cv2
import numpy as np
import onnx
import pytest
import tifffile
import timm
import torch
from huggingface_hub import hf_hub_download

from edged.model.archive import load_archive
from edged.model.inspector import Inspector
from edged.model.session import Session
from edged.model.thresholds import Tail
from edged.pictures.frame import Frame
from edged.pictures.reading import read_pixels
from edged.pictures.writing import write_picture
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion import mobile_nets
from edged_export.fusion.backbones import patch_network
from edged_export.fusion.bank import CHUNK, RIDGE, Bank
from edged_export.fusion.bounded_rule import BoundedRule, confidences
from edged_export.fusion.coreset import select_coreset
from edged_export.fusion.normals import freeze_normals
from edged_export.fusion.presets import PRESETS
from edged_export.fusion.rule import scores
from edged_export.fusion.spots import freeze_contrast
from edged_export.fusion.strongest_rule import StrongestRule
from edged_export.fusion.whole_picture import CELL_SIDE
from tests.rig.parts import cap, scanned_cap, write_series
from tests.rig.processes import edged, score


def test_the_coreset_covers_every_cluster():
    rng = np.random.default_rng(0)
    cluster = np.append(np.zeros(5000, int), np.arange(1, 50))
    points = (100 * rng.normal(size=(50, 8))[cluster] + rng.normal(size=(len(cluster), 8))).astype(np.float32)
    picks = select_coreset(points, 100, rng)
    assert len(set(picks)) == 100 and len(set(cluster[picks])) == 50


def frozen_bank(bank, shape):
    graph = Graph()
    return graph.model({"left": bank.freeze(graph, graph.input("rows", np.float32, shape))[0]})


@pytest.mark.parametrize(("neighbours", "rounded"), [(1, False), (16, False), (16, True)])
def test_the_frozen_bank_matches_faiss_and_an_exact_blend(neighbours, rounded):
    rng = np.random.default_rng(0)
    points, rows = (rng.normal(size=(count, 64)).astype(np.float32) for count in (2 * CHUNK + 160, 50))
    bank = Bank(points, np.arange(len(points)), np.arange(32), neighbours, rounded)
    frozen = Session(frozen_bank(bank, rows.shape).SerializeToString())({"rows": rows})
    bank.require_parity(4 * rows)
    offsets = rows[:, None] - points[bank.search(rows)]
    gram = offsets @ offsets.mT
    gram += RIDGE * np.trace(gram, axis1=1, axis2=2)[:, None, None] / neighbours * np.eye(neighbours)
    weights = np.linalg.solve(gram, np.ones((50, neighbours, 1)))
    exact = (weights / weights.sum(1, keepdims=True) * offsets).sum(1)
    errors = np.linalg.norm(frozen["left"] - exact, axis=1)
    assert np.quantile(errors, 0.8 if rounded else 1) < 0.05 * np.linalg.norm(exact, axis=1).mean()
    assert not (bank.search(points[:9], np.arange(9)) == np.arange(9)[:, None]).any()


def test_a_production_sized_bank_is_searched_in_megabytes():
    bank = Bank(np.zeros((40_000, 64), np.float32), None, np.arange(64), 1)
    values = onnx.shape_inference.infer_shapes(frozen_bank(bank, (1296, 64)), data_prop=True).graph.value_info
    sizes = [4 * math.prod(side.dim_value for side in value.type.tensor_type.shape.dim) for value in values]
    assert 1e6 < max(sizes) < 25e6


@pytest.mark.parametrize("noise", [0, 1e-5, 1e-3, 1e-1])
def test_a_patch_that_all_its_neighbours_repeat_is_explained(noise):
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 3, (8, 128)).astype(np.float32)
    points = (rows.repeat(16, axis=0) + rng.normal(0, noise, (128, 128))).astype(np.float32)
    frozen = frozen_bank(Bank(points, None, np.arange(48), 16, rounded=True), rows.shape)
    assert np.abs(Session(frozen.SerializeToString())({"rows": rows})["left"]).max() < 2 * noise + 1e-5


def test_a_wild_patch_still_finds_neighbours_in_a_small_bank():
    points, rows = np.random.default_rng(0).normal(0, 1000, (2, 48, 64)).astype(np.float32)
    frozen = frozen_bank(Bank(points, None, np.arange(64), 16, rounded=True), rows.shape)
    assert np.linalg.norm(Session(frozen.SerializeToString())({"rows": rows})["left"], axis=1).min() > 1000


@pytest.mark.parametrize(("name", "stride"), [("mobilenetv3_large_100", 16), ("efficientnet_b0", 8)])
def test_a_mobile_nets_graph_gives_the_blended_features_of_its_stages(monkeypatch, name, stride):
    monkeypatch.setattr(mobile_nets, "LARGE", 0)
    torch.manual_seed(0)
    network, picture = timm.create_model(name).eval().requires_grad_(False), 255 * torch.rand(1, 3, 64, 96)
    for norm in (layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        torch.nn.init.normal_(norm.bias)
    assert mobile_nets.is_mobile_net(network)
    rows = Session(patch_network([network], (64, 96), stride).SerializeToString())({"in": picture.numpy()})["out"]
    mean, deviation = (255 * torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    fine = network.blocks[:3](network.bn1(network.conv_stem((picture - mean) / deviation)))
    corner = torch.nn.functional.avg_pool2d(fine, stride // 8)[0, :, :2, :2].numpy()
    weights = np.outer([2, 1], [2, 1]) / 9 if stride == 16 else 1 / 4
    assert rows.shape == (64 * 96 // stride**2, 40 + 80 + 112)
    assert rows[0, :40] == pytest.approx((corner * weights).sum((1, 2)), abs=1e-3)


@pytest.mark.parametrize("name", ["mixnet_s", "tf_mobilenetv3_small_100", "resnet18"])
def test_other_networks_are_left_to_the_exporter(name):
    assert not mobile_nets.is_mobile_net(timm.create_model(name))


def test_normals_follow_the_slope():
    heights, graph = np.random.default_rng(0).random((20, 30), np.float32), Graph()
    normals = freeze_normals(graph, graph.input("heights", np.float32, heights.shape), 2)
    frozen = Session(graph.serialise({"normals": normals}))({"heights": heights})["normals"][0]
    slopes = [cv2.Sobel(heights, -1, *order, borderType=cv2.BORDER_REPLICATE) / 4 for order in ((1, 0), (0, 1))]
    vectors = np.stack([*slopes, np.ones_like(heights)])
    np.testing.assert_allclose(frozen, 127.5 + 127.5 * vectors / np.linalg.norm(vectors, axis=0), atol=1e-3)


def test_the_strongest_rule_counts_size_and_lets_no_branch_be_overruled():
    rng, names = np.random.default_rng(0), ("memory", "critic", "auxiliary", "whole", "dent")
    good = {name: rng.uniform(0.8, 1.2, (100, 144)).astype(np.float32) for name in names}
    good["visible"] = np.ones((100, 144), np.float32)
    rule = StrongestRule.fit([good], (12, 12), np.ones(144, bool))
    threshold = Tail.fit(scores(rule, good)).threshold(0.01)

    def score_with(side, level, branches, visible=1):
        maps = {name: np.ones((1, 12, 12), np.float32) for name in good}
        maps["visible"][:, 3 : 3 + side, 3 : 3 + side] = visible
        for name in branches:
            maps[name][:, 3 : 3 + side, 3 : 3 + side] = level
        return scores(rule, {name: values.reshape(1, -1) for name, values in maps.items()}).item()

    assert score_with(5, 1.25, ["memory"]) > threshold > score_with(1, 1.3, ["memory"])
    assert all(score_with(1, 3, [name]) > threshold for name in ("memory", "auxiliary", "dent"))
    assert score_with(CELL_SIDE, 3, ["whole"]) > threshold, "its map is never finer than its cells"
    assert score_with(3, 9, names, visible=0) < threshold, "made-up pixels are not scored"


def test_a_spot_stands_out_even_in_a_corner_and_an_edge_or_a_stripe_does_not():
    graph = Graph()
    session = Session(graph.serialise({"c": freeze_contrast(graph, graph.input("x", np.float32, [96, 96]), 96, 96)}))

    def contrast(where, level):
        picture = np.full((96, 96), 100, np.float32)
        picture[where] = level
        return session({"x": picture})["c"].max()

    assert contrast(np.s_[40:56, 40:56], 30) == 70 and contrast(np.s_[:16, :16], 250) == 150
    assert contrast(np.s_[:, :50], 0) == contrast(np.s_[40:48, :], 255) == 0


def test_the_papers_rule_is_bounded_and_follows_its_formula():
    rule = BoundedRule((1, 2), dict.fromkeys(("memory", "auxiliary", "cross"), (0.0, 1.0)), confidence=0.5, top=1)
    maps = {"memory": np.float32([[2, 0]]), "auxiliary": np.float32([[3, 1000]]), "cross": np.float32([[4, 0]])}
    fused = run_nodes(rule.freeze, maps)["map"].ravel()
    assert fused == pytest.approx([0.85 * (2 + 0.3 * 0.5) + 0.15 * 4, 0.85 * 300], rel=1e-4)
    assert confidences([np.array([0, 1.0])]) == [0.5]
    steady, middling, unsteady = confidences([np.array([0, spread]) for spread in (1.0, 2.0, 4.0)])
    assert steady > middling == 0.5 > unsteady


def test_a_dent_is_seen_in_geometry_and_not_in_colour(tmp_path, fusion_3d, scans):
    fused = json.loads(edged("evaluate", fusion_3d, scans, "--json", "--report", tmp_path / "report.html").stdout)
    assert fused["caught_by_kind"] == {"dent": [6, 6], "stain": [6, 6]} and fused["false_reject_rate"] <= 0.1
    assert fused["left_out"]["fitted_or_calibrated"] == 50 and fused["pixel_auroc"] > 0.95 and fused["aupro"] > 0.85
    colour = json.loads(edged("evaluate", fusion_3d, scans, "--json", "--colour-only").stdout)
    assert colour["caught_by_kind"]["dent"][0] <= 1 and colour["caught_by_kind"]["stain"] == [6, 6]


def test_a_gentle_dent_fails_and_specks_in_the_depth_are_holes(fusion_3d):
    inspector, (rows, columns) = Inspector.load(fusion_3d), np.indices((192, 192))
    dent = 80 * np.exp(-((rows - 90) ** 2 + (columns - 100) ** 2) / (2 * 14**2))
    for seed in range(100, 104):
        frame, _ = scanned_cap(seed)
        dented = ((frame.depth + dent) * (frame.depth > 0)).astype(np.uint16)
        assert inspector.inspect(Frame(frame.pixels, dented)).verdict == "fail"
        found = []
        for value in (0, 65535, 60000, 9):
            frame.depth[50:52, 60:62] = frame.depth[120:122, 100:102] = value
            found.append(inspector.inspect(frame).score)
        assert found == [found[0]] * 4


@pytest.mark.parametrize(
    ("count", "options"), [(120, ("--tiles", 3)), (20, ("--preset", "thorough")), (5, ("--tiles", 8))]
)
def test_any_mix_of_count_tiles_and_preset_gives_a_model(tmp_path, count, options):
    write_series(tmp_path / "data/good", count, side=96)
    edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", 64, *options)
    assert Inspector.load(tmp_path / "m.edged").inspect(Frame(cap(500, "stain", side=96))).verdict == "fail"


def test_a_plain_folder_keeps_parts_back_to_measure_on(fusion):
    figures = load_archive(fusion).manifest.figures
    assert 5 < figures["good"] < 25 and figures["defective"] == 24 and figures["auroc"] > 0.95


def test_paper_preset_on_xyz_scans_with_tiles(tmp_path):
    for seed, kind in enumerate(["good"] * 12 + ["dent"]):
        frame, _ = scanned_cap(seed, None if kind == "good" else kind)
        write_picture(tmp_path / f"data/{kind}/rgb/{seed}.png", frame.pixels)
        (tmp_path / f"data/{kind}/xyz").mkdir(exist_ok=True)
        metres = np.where(frame.depth, frame.depth / 5e4, np.nan).astype(np.float32)
        tifffile.imwrite(tmp_path / f"data/{kind}/xyz/{seed}.tiff", np.dstack([metres] * 3), photometric="rgb")
    small = "--backbone", "resnet18.tv_in1k", "--size", 112, "--tiles", 2, "--steps", 5
    edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--preset", "paper", *small)
    (row,) = score(tmp_path / "m.edged", tmp_path / "data/dent")
    assert row["verdict"] == "fail" and set(row["branches"]) == {"memory", "auxiliary", "cross"}


def test_region_mask_bits_shots_and_local_weights(tmp_path, monkeypatch):
    """12-bit pictures, with a serial number on the part and a busy belt beside it."""

    def picture(seed, defect=None):
        grey = np.hstack([cap(seed, defect)[..., 2], cap(seed + 500, "stain")[::-1, :96, 0]])
        cv2.putText(grey, str(seed * 7919 % 1000), (5, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
        return grey.astype(np.uint16) * 16

    for seed in range(40):
        write_picture(tmp_path / f"data/good/{seed}.png", picture(seed))
    mask = np.zeros((192, 288), np.uint8)
    mask[:26, :50] = 255
    write_picture(tmp_path / "mask.png", mask)
    (backbone,) = PRESETS["line"].backbones
    shutil.copy(hf_hub_download(f"timm/{backbone}", "model.safetensors"), tmp_path / f"{backbone}.safetensors")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no cache"))
    options = (
        "--roi",
        "0,0,192,192",
        "--ignore",
        tmp_path / "mask.png",
        "--size",
        128,
        "--shots",
        30,
        "--auxiliary",
        "residual",
    )
    train = "train", tmp_path / "data", "-o", tmp_path / "m.edged", *options
    assert "--weights" in edged(*train, status=1, afresh=True).stderr
    report = edged(*train, "--weights", tmp_path, afresh=True).stdout
    assert "with one part" in report and "Calibrated on 30 good" in report

    inspector, good = Inspector.load(tmp_path / "m.edged"), read_pixels(tmp_path / "data/good/0.png")
    scribbled = good.copy()
    scribbled[:26, :50] = scribbled[:, 192:] = 4095
    assert inspector.inspect(Frame(scribbled)).score == inspector.inspect(Frame(good)).score
    assert inspector.inspect(Frame((good // 16).astype(np.uint8))).score == pytest.approx(
        inspector.inspect(Frame(good)).score, abs=0.5
    )
    assert inspector.inspect(Frame(picture(99, "stain"))).verdict == "fail"
    assert "16 bits" in inspector.inspect(Frame(good * 16)).reason


def test_tiles_find_a_speck_of_three_pixels(tmp_path):
    def sheet(seed):
        return np.random.default_rng(seed).normal(150, 6, (512, 512)).astype(np.uint8)

    for seed in range(20):
        write_picture(tmp_path / f"data/good/{seed}.png", sheet(seed))
    report = edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", 64, "--tiles", 6).stdout
    assert "one model pixel covers 1.3x1.3" in report
    specked = sheet(99)
    specked[100:103, 400:403] = 60
    region = Inspector.load(tmp_path / "m.edged").inspect(Frame(specked)).regions[0]
    assert 0 < 401 - region["x"] < region["width"] < 100 and 0 < 101 - region["y"] < region["height"] < 100
