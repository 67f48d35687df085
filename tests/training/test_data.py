import json
import shutil
import zipfile

import numpy as np
import pytest

from edged.errors import BadInput
from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame, write_picture
from edged.storage.review_zip import unpack_reviewed, zip_in_pieces
from edged_export.data.layouts import list_pictures
from edged_export.data.mosaics import is_mosaic
from edged_export.data.survey import survey
from tests.rig.parts import cap, scanned_cap, write_series
from tests.rig.processes import edged

LAYOUTS = {
    "MVTec AD": ("train/good/0.png", "test/good/0.png", "test/cut/0.png", "ground_truth/cut/0_mask.png"),
    "MVTec 3D-AD": ("train/good/rgb/0.png", "test/good/rgb/0.png", "test/cut/rgb/0.png", "test/cut/gt/0.png"),
    "BTAD": ("train/ok/0.bmp", "test/ok/0.bmp", "test/ko/0.bmp", "ground_truth/ko/0.png"),
    "by hand": ("Train/0.png", "TEST/OK/0.png", "TEST/NG/Montag/0.png", "Ground_Truth/ng/0.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    train, good, defect, mask = (write_picture(tmp_path / name, cap(0)) for name in LAYOUTS[layout])
    found = {(p.path, p.split, p.defective, p.mask) for p in list_pictures(tmp_path)}
    assert found == {(train, "train", False, None), (good, "test", False, None), (defect, "test", True, mask)}


def test_eyecandies(tmp_path):
    for stem, marked in {
        "train/data/000": 0,
        "test_public/data/00": 0,
        "test_public/data/01": 255,
        "test_private/data/0": 0,
    }.items():
        for name in ("image_0", "image_5", "normals"):
            write_picture(tmp_path / f"{stem}_{name}.png", cap(0))
        write_picture(tmp_path / f"{stem}_mask.png", np.full((4, 4), marked, np.uint8))
        write_picture(tmp_path / f"{stem}_depth.png", np.array([[0, 65535]], np.uint16))
        (tmp_path / f"{stem}_info_depth.yaml").write_text("normalization:\n  min: 2.0\n  max: 5.0\n")
    pictures = list_pictures(tmp_path)
    assert [(p.split, p.defective) for p in pictures] == [("test", False), ("test", True), ("train", False)]
    assert pictures[0].read(geometry=True).depth[0] == pytest.approx([2, 5])


def test_a_copy_in_the_test_set_is_left_out_and_counted(tmp_path):
    write_series(tmp_path / "train/good", 2)
    write_picture(tmp_path / "test/good/again.bmp", cap(1))
    found = survey(list_pictures(tmp_path), geometry=False)
    assert found.copies == 1 and {part.picture.split for part in found.parts} == {"train"}


def test_unusable_data_is_refused_with_what_is_needed(tmp_path):
    def refusal(*options, output=tmp_path / "m.edged"):
        return edged("train", tmp_path / "data", "-o", output, *options, status=2).stderr

    assert "no such folder" in refusal()
    (tmp_path / "data").mkdir()
    assert "at least 5 good pictures, and the stacker 10 good and 5 defective" in refusal()
    write_series(tmp_path / "data/gut", 12)
    write_series(tmp_path / "data/schlecht", 2, "chip")
    assert "found gut/, schlecht/" in refusal()
    (tmp_path / "data/gut").rename(tmp_path / "data/Good")
    assert "5 defective pictures, all different; found 12 good and 2" in refusal("--method", "stacker")
    assert "at least 50 good" in refusal("--shots", 50)
    assert "it is a folder" in refusal(output=tmp_path)
    assert "not inside the 192x192" in refusal("--roi", "100,0,100,100")
    assert "--roi, which is in pixels, gives 1x1" in refusal("--roi", "0,0,1,1")
    assert "one of this command's inputs" in refusal(output=tmp_path / "data/Good/0.png")
    painted = cap(0)
    painted[:20, :20] = 255
    assert "black everywhere else" in refusal("--ignore", write_picture(tmp_path / "mask.png", painted))
    (tmp_path / "data/Good (2)").mkdir()
    assert "Good (2): are these good parts?" in refusal()
    (tmp_path / "data/Good (2)").rmdir()
    assert "0.01 is 1%" in refusal("--false-reject", 1)
    shutil.copy(tmp_path / "data/Good/3.png", tmp_path / "data/schlecht/oops.png")
    message = refusal()
    assert "both good and defective" in message and "Good/3.png" in message and "oops.png" in message
    assert not (tmp_path / "m.edged").exists()


def test_flat_pictures_are_refused(tmp_path):
    for level in range(16):
        write_picture(tmp_path / f"data/{'good' if level > 4 else 'bad'}/{level}.png", cap(0) * 0 + 100 + level)
    said = edged("train", tmp_path / "data", "-o", tmp_path / "m", "--method", "stacker", status=2).stderr
    assert "one flat colour" in said


def test_a_damaged_picture_among_the_good_lets_no_defect_pass(tmp_path):
    write_series(tmp_path / "data/good", 24)
    write_series(tmp_path / "data/stain", 6, "stain", first=50)
    torn = cap(30)
    torn[96:] = np.roll(torn[96:], 50, 1) // 2
    write_picture(tmp_path / "data/good/torn.png", torn)
    result = edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", 128)
    assert "torn.png" in result.stderr and "less 1 that scored far above" in result.stdout
    assert "Misses: 0.0%" in result.stdout
    assert (
        "inputs"
        in edged(
            "evaluate", *[tmp_path / "m.edged", tmp_path / "data"], "--report", tmp_path / "m.edged", status=2
        ).stderr
    )


def test_odd_layouts_keep_their_labels(tmp_path):
    for name in ("good/0.png", "test/good/0.png", "stain/0.png", "stain/gt/0.png", "validation/0.png"):
        write_picture(tmp_path / name, cap(0))
    found = sorted((picture.kind, picture.split) for picture in list_pictures(tmp_path))
    assert found == [("good", "test"), ("good", "unsplit"), ("good", "validation"), ("stain", "unsplit")]
    (tmp_path / "test/good").replace(tmp_path / "good/more")
    assert "test" not in {picture.split for picture in list_pictures(tmp_path)}


def test_strays_shape_no_model_and_a_tiny_one_keeps_its_rate(tmp_path):
    for seed in range(16):
        frame, _ = scanned_cap(seed)
        write_frame(tmp_path / "data/good", str(seed), Frame(frame.pixels.astype(np.uint16) * 16, frame.depth))
    deep = frame.pixels.astype(np.uint16) * 16
    strays = {
        "black": Frame(frame.pixels * 0, frame.depth),
        "wide-range": Frame(deep * 16, frame.depth),
        "crop": Frame(deep[:, 70:110], frame.depth[:, 70:110]),
    }
    for name, stray in strays.items():
        write_frame(tmp_path / "data/good", name, stray)
    write_picture(tmp_path / "data/good/rgb/no-depth.png", deep[::-1])
    result = edged("train", tmp_path / "data", "-o", tmp_path / "m.edged", "--size", 64)
    assert all(f"{name}.png" in result.stderr for name in [*strays, "no-depth"])
    inspector = Inspector.load(tmp_path / "m.edged")
    assert {inspector.inspect(stray).verdict for stray in strays.values()} == {"not_inspected"}
    assert sum(inspector.inspect(scanned_cap(seed)[0]).verdict != "pass" for seed in range(100, 160)) <= 12

    shutil.rmtree(tmp_path / "data/good/depth")
    figures = json.loads(edged("evaluate", tmp_path / "m.edged", tmp_path / "data", "--colour-only", "--json").stdout)
    assert (figures["good"], figures["threshold"]) == (
        0,
        inspector.manifest.graphs["colour_only"].calibration.threshold,
    )


def test_mosaics_are_known_in_any_pattern_and_grey_pictures_are_not(tmp_path):
    def mosaic(pixels, red):
        raw = pixels[..., 1].copy()
        raw[red[0] :: 2, red[1] :: 2] = pixels[red[0] :: 2, red[1] :: 2, 2]
        raw[1 - red[0] :: 2, 1 - red[1] :: 2] = pixels[1 - red[0] :: 2, 1 - red[1] :: 2, 0]
        return raw

    assert all(is_mosaic(mosaic(cap(0), red)) for red in np.ndindex(2, 2))
    column_noise = cap(0)[..., 2] + np.uint8([0, 4] * 96)
    noise = np.random.default_rng(0).integers(0, 255, (192, 192), np.uint8)
    assert not any(map(is_mosaic, (cap(0)[..., 2], column_noise, noise, noise[:9])))
    for seed in range(18):
        write_picture(
            tmp_path / f"{'good' if seed < 12 else 'bad'}/{seed}.png",
            mosaic(cap(seed, None if seed < 12 else "stain"), (0, 0)),
        )
    said = edged("train", tmp_path, "-o", tmp_path / "m.edged", "--method", "stacker", "--size", 64).stderr
    assert "BAYER MOSAICS" in said and "edged capture" in said


def test_a_dark_frame_marked_defective_leaves_image_health_alone(tmp_path):
    write_series(tmp_path / "data/good", 12)
    write_picture(tmp_path / "reviewed/defective/dark.png", cap(50) // 12)
    (tmp_path / "reviewed/reviewed.json").write_text('{"format_version": 1}')
    edged("train", tmp_path / "data", tmp_path / "reviewed", "-o", tmp_path / "m.edged", "--size", 64)
    assert "too dark" in Inspector.load(tmp_path / "m.edged").inspect(Frame(cap(51) // 12)).reason


@pytest.mark.parametrize("packing", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_zip_of_marks_gives_its_frames_whole_or_is_refused(tmp_path, packing):
    marks, file = tmp_path / "marks", tmp_path / "marks.zip"
    picture = write_picture(marks / "Grat groß/1.png", cap(0, side=16))
    (marks / "reviewed.json").write_text('{"format_version": 1}')
    file.write_bytes(b"".join(zip_in_pieces(marks)))
    (found,) = list_pictures(unpack_reviewed(file, tmp_path / "whole"))
    assert (found.kind, found.split, found.path.read_bytes()) == ("Grat groß", "reviewed", picture.read_bytes())

    with zipfile.ZipFile(file, "w", packing) as again:
        for path in (picture, marks / "reviewed.json"):
            again.write(path, path.relative_to(tmp_path))
    packed, refusals = file.read_bytes(), 0
    for place in range(0, len(packed), 5):
        file.write_bytes(packed[:place] + b"\xff" + packed[place + 1 :])
        try:
            folder = unpack_reviewed(file, tmp_path / str(place))
            assert (folder / "Grat groß/1.png").read_bytes() == picture.read_bytes()
        except BadInput:
            refusals += 1
    assert refusals > len(packed) / 10
