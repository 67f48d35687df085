"""A folder as people bring it gives what a clean one gives, through train, score, evaluate and the daemon."""

import itertools
import json

import pytest

from edged.model.archive import load_archive
from edged.pictures.writing import write_picture
from tests.rig.forms import CLUTTER, DEEP_FORMS, FORMS, damaged
from tests.rig.parts import cap
from tests.rig.processes import edged, score

OPTIONS = {"fusion": ["--size", 96], "stacker": ["--method", "stacker", "--preset", "paper", "--size", 64]}
BAD = damaged(cap(0)[..., 2])


def grey(seed, defect=None):
    """Not square, and larger than the model's input."""
    return cap(seed, defect)[..., 2].repeat(3, 1)[:, ::2].copy()


def write_both(clean, messy, seeds, defect, forms):
    messy.mkdir(parents=True)
    for seed, (name, form) in zip(seeds, itertools.cycle(forms.items())):
        write_picture(clean / f"{seed:03}.png", grey(seed, defect))
        (messy / f"{seed:03} {name}").write_bytes(form(grey(seed, defect)))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    work = tmp_path_factory.mktemp("saved")
    for split, first, forms in (("train", 0, FORMS), ("test", 100, FORMS | DEEP_FORMS)):
        clean, messy = work / split / "clean", work / split / "wie gespeichert 保存"
        write_both(clean / "good", messy / "OK", range(first, first + 24), None, forms)
        write_both(clean / "NG", messy / "NG", range(first + 50, first + 60), "stain", forms)
        for name, data in {**CLUTTER, **{name: data for name, (data, _) in BAD.items()}}.items():
            (messy / "OK" / name).write_bytes(data)
    write_picture(work / "train/wie gespeichert 保存/OK/wide.png", grey(0)[:40])
    write_picture(work / "train/wie gespeichert 保存/OK/thumbnail.png", grey(0)[::8, ::8])
    write_picture(work / "train/wie gespeichert 保存/unsorted.png", grey(1))
    return work


@pytest.fixture(scope="module", params=OPTIONS)
def trained(request, folders):
    """The model of the clean folder, that of the messy one, and what training said of the messy one."""
    models = [folders / f"{request.param}-{index}.edged" for index in range(2)]
    for folder, model in zip(sorted((folders / "train").iterdir()), models, strict=True):
        result = edged("train", folder, "-o", model, *OPTIONS[request.param])
    return *models, result.stderr


@pytest.fixture
def unseen(folders):
    return sorted((folders / "test").iterdir())


def test_train(trained):
    clean, messy, said = trained
    assert load_archive(clean).members["main.onnx"] == load_archive(messy).members["main.onnx"]
    assert load_archive(clean).manifest.graphs == load_archive(messy).manifest.graphs
    for name, (_, cause) in BAD.items():
        assert cause in next(row for row in said.splitlines() if f"OK/{name}:" in row)
    assert "wide.png: it is 288x40 where the others are about 288x192" in said and "thumbnail.png: it is 36x24" in said
    assert "(1 of its pictures)" in said and "defective: 10 NG" in said
    assert not any(name in said for name in CLUTTER)


def test_score_and_the_daemon(trained, unseen, line, hear):
    clean, messy = (score(trained[0], folder) for folder in unseen)
    by_stem = {row["path"].rpartition("/")[2].rsplit(".", 1)[0]: row for row in messy}
    expected = {row["path"][-7:-4]: (row["score"], row["regions"]) for row in clean}
    assert {stem[:3]: (r["score"], r["regions"]) for stem, r in by_stem.items() if r["score"] is not None} == expected
    assert len(messy) == len(clean) + len(BAD) and {row["verdict"] for row in clean} == {"pass", "fail"}
    for name, (_, cause) in BAD.items():
        assert cause in by_stem[name.rpartition(".")[0]]["reason"]

    line({"source": unseen[1], "model": trained[0]})
    for verdict in hear.wait("cap/verdict", len(messy)):
        row = by_stem.pop(verdict["part_id"])
        assert all(verdict[key] == row[key] for key in row.keys() - {"path"})


def test_evaluate(trained, unseen):
    clean, messy = (json.loads(edged("evaluate", trained[0], folder, "--json").stdout) for folder in unseen)
    assert (clean["good"], clean["defective"], messy["left_out"]["unreadable"]) == (24, 10, len(BAD))
    assert {**clean, "left_out": None} == {**messy, "left_out": None}


def test_evaluate_names_what_it_cannot_inspect_and_refuses_two_labels(trained, tmp_path):
    write_picture(tmp_path / "good/wide.png", grey(0)[:40])
    write_picture(tmp_path / "good/black.png", grey(0) * 0)
    write_picture(tmp_path / "good/seen.bmp", grey(1))
    result = edged("evaluate", trained[0], tmp_path, "--json")
    assert "the frame is 288x40, the model was trained on 288x192" in result.stderr and "too dark" in result.stderr
    assert json.loads(result.stdout)["not_inspected"] == 2
    write_picture(tmp_path / "bad/again.png", grey(1))
    said = edged("evaluate", trained[0], tmp_path, status=2).stderr
    assert "good/seen.bmp" in said and "bad/again.png" in said
