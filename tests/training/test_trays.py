"""Several like parts in a frame."""

import json

import cv2
import numpy as np
import pytest

from edged.adapters.modbus.handshake import Status
from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from edged.pictures.reading import read_pixels
from edged.pictures.writing import write_picture
from edged_export.demo.parts import make_tray
from edged_export.framing.pockets import layouts
from tests.rig.parts import cap
from tests.rig.plc import Plc
from tests.rig.processes import edged, free_port, score


def tray(seed, **defects):
    """`p2="stain"` spoils the second pocket, and `p2="empty"` leaves it empty."""
    kinds = [defects.get(f"p{number + 1}") for number in range(6)]
    parts = [None if kind == "empty" else cap(6 * seed + at, kind, side=128) for at, kind in enumerate(kinds)]
    return make_tray(np.random.default_rng(seed), parts, columns=3)


@pytest.fixture(scope="module")
def trays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trays") / "data"
    for seed in range(16):
        write_picture(folder / f"good/{seed}.png", tray(seed))
    for seed in range(20, 26):
        write_picture(folder / f"stain/{seed}.png", tray(seed, **{f"p{seed - 19}": "stain"}))
    return folder


@pytest.fixture(scope="module", params=["fusion", "stacker"])
def model(request, trays):
    path = trays.with_name(f"{request.param}.edged")
    said = edged("train", trays, "-o", path, "--parts", 6, "--method", request.param, "--size", 112).stdout
    assert "Tray: 6 parts a frame" in said and "of good trays" in said and "and 6 defective" in said
    return path


def test_a_defect_and_an_empty_pocket_fail_in_their_own_places(tmp_path, model):
    write_picture(tmp_path / "a.png", picture := tray(40, p3="stain", p4="empty"))
    write_picture(tmp_path / "b.png", cv2.resize(np.roll(picture, (6, -9), (0, 1)), None, fx=1.5, fy=1.5))
    rows = score(model, tmp_path, "--overlays", tmp_path / "heat")
    for row, scale in zip(rows, (1, 1.5), strict=True):
        assert row["verdict"] == "fail" and [part["kind"] for part in row["parts"][2:4]] == ["stain", "missing"]
        third = row["parts"][2]
        assert third["x"] > 250 * scale and third["y"] < 20 * scale
        assert any(third["x"] <= one["x"] and one["y"] < third["height"] for one in row["regions"])
    assert [part["verdict"] for part in rows[0]["parts"]] == ["pass", "pass", "fail", "fail", "pass", "pass"]
    inspector = Inspector.load(model)
    assert (
        sum(part["verdict"] != "pass" for seed in range(50, 55) for part in inspector.inspect(Frame(tray(seed))).parts)
        <= 2
    )
    assert inspector.inspect(Frame(np.full_like(picture, 255))).verdict != "pass"
    assert inspector.inspect(Frame(picture[:, :200])).code == "wrong_shape"
    assert json.loads(edged("bench", model, "--json", "--seconds", 0.1).stdout)["frame"] == "416x280"


def test_the_plc_reads_which_pockets_failed(tmp_path, line, hear, model):
    write_picture(tmp_path / "frames/0.png", tray(40, p3="stain", p4="empty"))
    port, station = free_port(), {"source": "frames", "loop": True, "trigger": "modbus", "model": model}
    line({**station, "window_ms": 2000, "deadline_ms": 10_000}, modbus={"listen": f"127.0.0.1:{port}"})
    plc = Plc(port)
    plc.trigger(1)
    plc.scan_until(Status.RESULT_VALID)
    assert plc.client.read_holding_registers(110, count=16).registers == [0b1100] + [0] * 15
    assert len(hear.wait("cap/verdict")[0]["parts"]) == 6


def test_a_wrong_count_is_refused_with_a_picture(tmp_path, trays):
    refusal = edged("train", trays, "-o", tmp_path / "m.edged", "--parts", 3, status=2).stderr
    assert f"show 6 like parts; see {tmp_path}/m.parts.png" in refusal and not (tmp_path / "m.edged").exists()
    assert read_pixels(tmp_path / "m.parts.png").shape == tray(0).shape


def test_staggered_parts_and_parts_that_touch_come_in_reading_order():
    staggered = [(30, 25), (80, 25), (130, 25), (55, 65), (105, 65)]
    touching = [(x, y) for y in (20, 60) for x in (20, 60, 100, 140)]
    for centres, radius, shape in ((staggered, 16, (90, 160)), (touching, 22, (80, 160))):
        picture = np.full(shape, 40, np.uint8)
        for centre in centres:
            cv2.circle(picture, centre, radius, 200, -1)
            cv2.circle(picture, centre, 6, 120, -1)
        np.testing.assert_allclose(
            next(one.centres for one in layouts([picture] * 3) if len(one.centres) == len(centres)), centres, atol=3
        )
