"""Products that are awkward in one way each, from training to the daemon."""

import json

import cv2
import numpy as np
import pytest
import tifffile

from edged.model.archive import load_archive
from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame, write_picture
from tests.rig.parts import cap, scanned_cap, write_series
from tests.rig.processes import edged, score


def everywhere(model, data, line, hear):
    """Each picture's row from `score`, by stem, once the daemon and `evaluate` have been seen to agree with it."""
    rows = {row.pop("path").rpartition("/")[2].partition(".")[0]: row for row in score(model, data)}
    line({"source": data, "model": model})
    assert {
        v["part_id"]: {key: v[key] for key in rows[v["part_id"]]} for v in hear.wait("cap/verdict", len(rows))
    } == rows
    result = edged("evaluate", model, data, "--json")
    figures = json.loads(result.stdout)
    assert figures["predicted_anomaly_rate"] == np.mean([row["verdict"] != "pass" for row in rows.values()])
    assert all(row["reason"] in result.stderr for row in rows.values() if row["reason"])
    return rows


@pytest.mark.parametrize("bits", [10, 12])
def test_a_long_part_in_camera_bits_with_a_serial_number(tmp_path, line, hear, bits):
    def picture(seed, defect=None, serial=None):
        grey = np.hstack([cap(seed + 900 * place, defect if place == 2 else None)[..., 2] for place in range(3)])
        cv2.putText(grey, str(serial or seed * 7919 % 1000), (2, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
        return grey.astype(np.uint16) << (bits - 8)

    for seed in range(30):
        write_picture(tmp_path / f"train/good/{seed}.{'png' if seed % 2 else 'tif'}", picture(seed))
    for seed in range(30, 38):
        write_picture(tmp_path / f"train/stain/{seed}.png", picture(seed, "stain"))
    mask = np.zeros((192, 576), np.uint8)
    mask[:24, :46] = 255
    method = ["--size", 192] if bits == 12 else ["--method", "stacker"]
    model = tmp_path / "m.edged"
    edged("train", tmp_path / "train", "-o", model, "--ignore", write_picture(tmp_path / "mask.png", mask), *method)
    assert load_archive(model).manifest.input.bits == bits

    frames = {
        "good/plain": picture(50),
        "good/renumbered": picture(50, serial="XXX"),
        "good/dim": picture(50) // 16,
        "good/full-range": picture(50) << (16 - bits),
        "stain/far-end": picture(51, "stain"),
    }
    for name, pixels in frames.items():
        write_picture(tmp_path / f"new/{name}.png", pixels)
    rows = everywhere(model, tmp_path / "new", line, hear)
    assert rows["plain"] == rows["renumbered"] and rows["plain"]["verdict"] == "pass"
    assert "too dark" in rows["dim"]["reason"], "the bits are never guessed from the frame"
    assert f"uses 16 bits, the model was trained on {bits}" in rows["full-range"]["reason"]
    region = rows["far-end"]["regions"][0]
    assert 384 < region["x"] + region["width"] / 2 < 576


def test_geometry_as_sensors_give_it(tmp_path, line, hear):
    def metres(seed, defect=None, holes=0.1):
        frame, _ = scanned_cap(seed, defect, holes)
        return Frame(frame.pixels, frame.depth / np.float32(5e4))

    def write_float_depth(folder, name, frame):
        write_picture(folder / f"rgb/{name}.png", frame.pixels)
        (folder / "depth").mkdir(exist_ok=True)
        tifffile.imwrite(folder / f"depth/{name}.tif", np.where(frame.depth, frame.depth, np.nan))

    for seed in range(40):
        (write_frame if seed % 2 else write_float_depth)(tmp_path / "train/good", str(seed), metres(seed))
    edged("train", tmp_path / "train", "-o", tmp_path / "m.edged", "--size", 128)

    good = tmp_path / "new/good"
    write_float_depth(good, "nan-holes", metres(100, holes=0.2))
    changes = {"finer": lambda z: z.repeat(2, 0).repeat(2, 1), "mm": lambda z: z * 1000, "cropped": lambda z: z[:90]}
    for seed, (name, change) in enumerate(changes.items(), 101):
        write_frame(good, name, Frame(metres(seed).pixels, change(metres(seed).depth)))
    write_frame(tmp_path / "new/dent", "dent", metres(200, "dent"))
    rows = everywhere(tmp_path / "m.edged", tmp_path / "new", line, hear)
    assert [rows[name]["verdict"] for name in ("nan-holes", "finer", "dent")] == ["pass", "pass", "fail"]
    assert "wrong geometry units" in rows["mm"]["reason"] and "192x90" in rows["cropped"]["reason"]

    write_frame(tmp_path / "train/good", "mm", Frame(metres(99).pixels, metres(99).depth * 1000))
    said = edged("train", tmp_path / "train", "-o", tmp_path / "m.edged", "--size", 64, status=2).stderr
    assert "mm.png: wrong geometry units" in said


@pytest.mark.parametrize(("good", "defective"), [(245, 5), (30, 70)])
@pytest.mark.parametrize("preset", ["line", "paper"])
def test_the_threshold_is_sound_with_few_defects_or_many(tmp_path, good, defective, preset):
    write_series(tmp_path / "train/good", good, side=96)
    write_series(tmp_path / "train/stain", defective, "stain", first=300, side=96)
    write_series(tmp_path / "new/good", 40, first=400, side=96)
    write_series(tmp_path / "new/stain", 20, "stain", first=500, side=96)
    options = "--method", "stacker", "--preset", preset, "--size", 64
    edged("train", tmp_path / "train", "-o", tmp_path / "m.edged", *options)
    figures = json.loads(edged("evaluate", tmp_path / "m.edged", tmp_path / "new", "--json").stdout)
    assert figures["false_reject_rate"] <= 0.15 and figures["recall"] >= 0.7
