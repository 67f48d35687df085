import contextlib
import io
import json
import zipfile

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.errors import BadInput
from edged.model.archive import load_archive, pack, parse_archive, write_archive
from edged.model.inspector import Inspector
from edged.model.pixels import resize
from edged.pictures.frame import Frame
from edged_export.demo.parts import make_cap
from edged_export.freezing.graph import Graph
from tests.rig.parts import cap, scanned_cap
from tests.rig.processes import edged


def with_graph(model, graph, probe_score):
    archive = load_archive(model)
    main = archive.manifest.graphs["main"].model_copy(update={"probe_scores": [probe_score]})
    return pack(archive.manifest.model_copy(update={"graphs": {"main": main}}), {**archive.members, "main.onnx": graph})


def graph_of(function):
    graph = Graph()
    return graph.model(
        {"score": function(graph, graph("ReduceMin", graph.to_float(graph.input("pixels", np.uint8, [-1, -1, 1]))))}
    )


@pytest.fixture(scope="module")
def small_file(stacker, tmp_path_factory):
    """A whole model file of a few kilobytes, so that random damage lands in its structure."""
    archive = with_graph(stacker, b"graph", 0)
    path = tmp_path_factory.mktemp("small") / "small.edged"
    write_archive(path, pack(archive.manifest, {"main.onnx": b"graph"}))
    return path.read_bytes()


def rezipped(data, **members):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in {**{name: old.read(name) for name in old.namelist()}, **members}.items():
            new.writestr(name, content)
    return file.getvalue()


@given(st.lists(st.tuples(st.integers(-300, 120), st.integers(0, 255)), min_size=1, max_size=6), st.booleans())
def test_a_damaged_file_is_refused_or_unchanged(small_file, changes, deflated):
    data = bytearray(rezipped(small_file) if deflated else small_file)
    for place, value in changes:
        data[place] = value
    with contextlib.suppress(BadInput):
        assert parse_archive(bytes(data)) == parse_archive(small_file)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4),
)


@given(st.data())
def test_any_manifest_is_read_or_refused(small_file, data):
    manifest = section = parse_archive(small_file).manifest.model_dump(mode="json")
    while (
        isinstance(section[key := data.draw(st.sampled_from(sorted(section)))], dict)
        and section[key]
        and data.draw(st.booleans())
    ):
        section = section[key]
    section[key] = data.draw(JSON)
    with contextlib.suppress(BadInput):
        assert parse_archive(rezipped(small_file, **{"manifest.json": json.dumps(manifest)})).manifest.input.width > 0


def test_bombs_escapes_and_future_formats_are_named(small_file):
    with pytest.raises(BadInput, match="outside"):
        parse_archive(rezipped(small_file, **{"../x": b""}))
    with pytest.raises(BadInput, match="format version 3"):
        parse_archive(rezipped(small_file, **{"manifest.json": '{"format_version": 3}'}))
    with pytest.raises(BadInput, match="hash"):
        parse_archive(rezipped(small_file, **{"main.onnx": b"other"}))
    bomb = io.BytesIO(small_file)
    with zipfile.ZipFile(bomb, "a") as file:
        file.writestr("huge", b"")
        file.getinfo("huge").file_size = 50 * 10**9
    with pytest.raises(BadInput, match="the limit is 2,000,000,000"):
        parse_archive(bomb.getvalue())


def test_a_graph_may_not_read_other_files(stacker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = graph_of(lambda graph, low: graph("Mul", low, graph("ReduceSum", np.zeros(1000))))
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="secret", size_threshold=0)
    with pytest.raises(BadInput, match="outside"):
        Inspector(with_graph(stacker, (tmp_path / "graph.onnx").read_bytes(), 0))


def test_a_probe_that_disagrees_refuses_the_model(stacker):
    with pytest.raises(BadInput, match=r"probe 0 scores .* on this PC"):
        Inspector(with_graph(stacker, load_archive(stacker).members["main.onnx"], 0.5))


def test_nan_is_never_a_pass(stacker):
    graph = graph_of(lambda graph, low: graph("Sub", graph("Div", low, low), 1.0))
    inspector, pixels = Inspector(with_graph(stacker, graph.SerializeToString(), 0)), cap(0)
    assert inspector.inspect(Frame(pixels)).verdict == "pass"
    pixels[90:104, 90:104] = 0
    assert "NaN" in inspector.inspect(Frame(pixels)).reason


@pytest.mark.parametrize("method", ["stacker", "fusion"])
def test_a_blind_camera_is_not_inspected_and_ordinary_exposure_is(request, method):
    inspector, good = Inspector.load(request.getfixturevalue(method)), cap(0)
    blind = {
        "dark": good // 20,
        "bright": 255 - (255 - good) // 20,
        "contrast": good * 0 + 80,
        "focus": cv2.GaussianBlur(good, (0, 0), 4),
    }
    for word, pixels in blind.items():
        finding = inspector.inspect(Frame(pixels))
        assert finding.verdict == "not_inspected" and word in finding.reason
    for gain in (0.6, 1.5):
        assert inspector.inspect(Frame(cv2.convertScaleAbs(good, alpha=gain))).score is not None


@pytest.mark.parametrize("method", ["stacker", "fusion"])
def test_regions_are_in_the_frames_own_coordinates(request, method):
    made = make_cap(np.random.default_rng(3), "stain", 192)
    pixels, mask = (cv2.resize(one, (900, 760)) for one in (made.pixels, made.mask))
    region = Inspector.load(request.getfixturevalue(method)).inspect(Frame(pixels)).regions[0]
    y, x = np.argwhere(mask).mean(0)
    assert 0 < x - region["x"] < region["width"] < 450 and 0 < y - region["y"] < region["height"] < 380


def test_geometry_that_does_not_fit_is_named(fusion_3d):
    inspector, (frame, _) = Inspector.load(fusion_3d), scanned_cap(100)
    misfits = {
        "units": frame.depth // 50,
        "xyz values": frame.depth / np.float32(5e4),
        "192x90": frame.depth[:90],
        "missing": frame.depth * 0,
    }
    for word, depth in misfits.items():
        assert word in inspector.inspect(Frame(frame.pixels, depth)).reason
    assert inspector.inspect(Frame(frame.pixels, frame.depth.repeat(2, 0).repeat(2, 1))).verdict == "pass"
    assert inspector.inspect(scanned_cap(100, holes=0.25)[0]).verdict == "pass"


@given(st.integers(33, 300), st.data())
def test_resizing_skips_no_pixel(width, data):
    pixels = np.zeros((4, width), np.float32)
    pixels[:, data.draw(st.integers(0, width - 1))] = 1
    assert resize(pixels, (32, 4)).max() > 0


def test_bench_and_overlays(tmp_path, fusion_3d, scans):
    figures = json.loads(edged("bench", fusion_3d, "--seconds", 0.2, "--json").stdout)
    assert 0 < figures["p50_ms"] <= figures["p99_ms"] < figures["suggested_deadline_ms"]
    edged("score", fusion_3d, scans / "test", "--overlays", tmp_path)
    assert cv2.imread(tmp_path / "dent/rgb/200.png.heat.png").shape == (192, 192, 3)
