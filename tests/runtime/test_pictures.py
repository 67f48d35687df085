import contextlib
import io
import os
import struct

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edged.errors import BadInput
from edged.pictures.finding import find_geometry, find_pictures
from edged.pictures.reading import decode_pixels, read_depth, read_pixels
from edged.pictures.relief import relief, typical_distance
from edged.pictures.writing import encode, write_frame, write_picture
from tests.rig.forms import DEEP_FORMS
from tests.rig.parts import cap, scanned_cap
from tests.rig.processes import edged, score

FORMATS = [".png", ".jpg", ".tif", ".bmp", ".webp", ".ppm"]


@given(st.sampled_from(FORMATS), st.floats(0, 0.98))
def test_a_truncated_picture_is_refused(suffix, share):
    data = encode(cap(0, side=64), suffix)
    with pytest.raises(BadInput):
        decode_pixels(data[: int(share * len(data))])


@given(st.sampled_from([name for name in DEEP_FORMS if ".tif" in name]), st.data())
def test_a_damaged_tiff_is_a_picture_or_refused(name, data):
    file = bytearray(DEEP_FORMS[name](cap(0, side=64)[:6, :5, 0]))
    for place, value in data.draw(st.lists(st.tuples(st.integers(0, len(file) - 1), st.integers(0, 255)), max_size=4)):
        file[place] = value
    with contextlib.suppress(BadInput):
        pixels = decode_pixels(bytes(file))
        assert pixels.size and pixels.shape[2:] in ((), (3,))


def test_a_jpeg_that_is_closed_early_is_refused():
    data = encode(cap(0), ".jpg")
    for ending in (b"\xff\xd9", bytes(len(data) // 2)):
        with pytest.raises(BadInput):
            decode_pixels(data[: len(data) // 2] + ending)
    grey = np.full((40, 40), 128, np.uint8)
    for padding in (b"", bytes(100)):
        assert np.array_equal(decode_pixels(encode(grey, ".jpg") + padding), grey)


def test_bad_files_get_their_row_and_the_rest_go_on(tmp_path, stacker):
    (tmp_path / "a-empty.png").touch()
    (tmp_path / "b-text.png").write_text("hello")
    os.mkfifo(tmp_path / "c-pipe.png")
    with (tmp_path / "d-huge.png").open("wb") as file:
        file.truncate(2 * 10**9)
    tifffile.imwrite(tmp_path / "e-float.tif", np.ones((192, 192), np.float32))
    write_picture(tmp_path / "f.png", cap(0))
    *bad, good, absent = score(stacker, tmp_path, tmp_path / "absent.png")
    for row, cause in zip(
        [*bad, absent], ["empty", "not a whole", "regular", "limit", "float32", "No such file"], strict=True
    ):
        assert row["verdict"] == "not_inspected" and cause in row["reason"]
    assert good["verdict"] == "pass"
    assert "no pictures" in edged("score", stacker, tmp_path / "absent", status=2).stderr


def test_finding_leaves_out_clutter_geometry_masks_and_loops(tmp_path):
    write_frame(tmp_path / "Part", "a", scanned_cap(0)[0])
    for name in ("Part/gt/a.png", "ground_truth/a.png", "._x.jpg", "__MACOSX/x.png", "b.JPEG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode(cap(0), ".png"))
    (tmp_path / "Thumbs.db").write_text("x")
    (tmp_path / "Part/loop").symlink_to(tmp_path)
    assert list(find_pictures(tmp_path)) == [tmp_path / "b.JPEG", tmp_path / "Part/rgb/a.png"]
    assert find_geometry(tmp_path / "Part/rgb/a.png") == tmp_path / "Part/depth/a.png"


def test_relief_ignores_tilt_and_holes():
    whole, holed = (relief(scanned_cap(0, holes=share)[0].depth, (96, 96)) for share in (0, 0.4))
    assert np.abs(whole[:4]).max() < 8 and whole[48, 48] == pytest.approx(40 * 0.09 * 192, rel=0.02)
    assert np.abs(whole - holed).mean() < 0.01 * whole.max()


def test_a_scan_with_nan_holes_reads_as_its_z(tmp_path):
    scan = np.random.default_rng(0).uniform(1, 2, (20, 30, 3)).astype(np.float32)
    scan[3, 4] = np.nan
    tifffile.imwrite(tmp_path / "a.tiff", scan, photometric="rgb")
    assert np.array_equal(read_depth(tmp_path / "a.tiff"), np.nan_to_num(scan[..., 2]))
    (tmp_path / "a.tiff").write_bytes((tmp_path / "a.tiff").read_bytes()[:3000])
    with pytest.raises(BadInput, match="not a whole XYZ"):
        read_depth(tmp_path / "a.tiff")


@pytest.mark.parametrize("kind", ["good", "bent", "cut", "hole", "thread"])
def test_real_scans_give_the_geometry_of_their_depth_pictures(real_data, kind):
    scan = read_depth(real_data / f"samples/cable_gland_xyz/{kind}_000.tiff")
    picture = read_pixels(real_data / f"data/cable_gland/test/{kind}/depth/000.png")
    ours, theirs = (relief(depth, (384, 384)) / typical_distance(depth) for depth in (scan, picture))
    assert np.abs(ours - theirs).max() < 0.005 * theirs.max()


def test_a_jpeg_that_is_damaged_in_its_middle_is_refused():
    data = encode(cap(0), ".jpg")
    with pytest.raises(BadInput, match="not a whole JPEG"):
        decode_pixels(data[: len(data) // 2] + data[len(data) * 6 // 10 :])


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda data: data + b"CAM=1;" + bytes(200),
        lambda data: data[:-2] + bytes(500) + data[-2:],
        lambda data: data[:-2] + b"\1\2\3" + data[-2:],
        lambda data: data[:20] + bytes(3) + data[20:],
        lambda data: data[:11] + b"\7" + data[12:],
    ],
    ids=["trailer", "zero padding", "odd padding", "gap in the header", "unknown JFIF version"],
)
def test_a_whole_jpeg_with_a_cameras_oddities_is_read_and_still_checked(as_saved):
    data = encode(cap(0), ".jpg")
    assert np.array_equal(decode_pixels(as_saved(data)), decode_pixels(data))
    with pytest.raises(BadInput):
        decode_pixels(as_saved(data[: len(data) // 2] + data[-2:]))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["JPEG", "WEBP", "WEBP with Exif"])
def test_exif_turns_a_picture_as_pillow_does(form, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    Image.fromarray(cap(0)[:40, :64]).save(file, form[:4], exif=exif, lossless=True, subsampling=0)
    expected, data = np.array(ImageOps.exif_transpose(Image.open(file)))[..., ::-1], file.getvalue()
    if form.endswith("Exif"):
        body = data[8 : data.rindex(b"EXIF")] + b"EXIF" + struct.pack("<I", len(exif.tobytes())) + exif.tobytes()
        data = b"RIFF" + struct.pack("<I", len(body)) + body
    assert np.array_equal(decode_pixels(data), expected)


def test_a_tiff_with_a_compression_that_is_not_read_says_so():
    Image.fromarray(cap(0)).save(file := io.BytesIO(), "TIFF", compression="zstd")
    with pytest.raises(BadInput, match="ZSTD"):
        decode_pixels(file.getvalue())


@given(st.lists(st.tuples(st.integers(2, 700), st.integers(0, 255)), max_size=4))
def test_a_jpeg_with_a_damaged_header_is_a_picture_or_refused(changes):
    data = bytearray(encode(cap(0, side=64), ".jpg"))
    for place, value in changes:
        data[place] = value
    with contextlib.suppress(BadInput):
        assert decode_pixels(bytes(data)).size
