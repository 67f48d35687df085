"""What a release stored opens whole. Each folder here was written by its format's first release: never rewrite it."""

import json
import shutil
from pathlib import Path

import pytest

from edged.storage.evidence import Evidence
from edged_export.data.layouts import list_pictures
from tests.rig.processes import edged, score


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version-*")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def test_the_model_gives_the_evidence_its_old_score(stored):
    record = json.loads(edged("evidence", stored / "state", "--json").stdout)
    assert (record["part_id"], record["verdict"], record["label"]) == ("A17", "fail", "defective")
    (row,) = score(stored / "cap.edged", record["picture"])
    assert row["score"] == pytest.approx(record["score"], abs=1e-3) and row["threshold"] == record["threshold"]
    assert Evidence(stored / "state/evidence").get(record["id"]).views["main"].heat.regions() == record["regions"]


def test_the_outbox_is_sent_and_its_facts_hold(stored, line, hear, good_frames):
    station = {"source": good_frames, "loop": True, "trigger": "mqtt", "model": "cap.edged"}
    line({**station, "recipes": {"blue": "cap.edged"}})
    verdicts = {v["part_id"]: v for v in hear.wait("cap/verdict", 2)}
    assert (verdicts["A17"]["verdict"], verdicts["A17"]["replayed"]) == ("fail", True)
    assert (verdicts["A18"]["reason"], verdicts["A18"]["recipe"]) == ("daemon restarted", "blue")
    assert verdicts["A18"]["model"] == verdicts["A17"]["model"]


def test_reviewed_frames_are_training_data_unless_they_are_from_the_future(stored):
    folder = stored / "state/reviewed/cap/blue"
    assert [(picture.split, picture.defective) for picture in list_pictures(folder)] == [("reviewed", True)]
    (folder / "reviewed.json").write_text('{"format_version": 99}')
    assert "format version 99" in edged("evaluate", stored / "cap.edged", folder, status=2).stderr
