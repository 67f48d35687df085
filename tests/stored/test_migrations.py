"""`models-0.2.0` was written by 0.2.0, with what it said of each picture: never rewrite it."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from edged.errors import BadInput
from edged.model.archive import load_archive, pack, write_archive
from edged.storage import evidence, journal_file
from edged.storage.database import open_database
from tests.rig.processes import Daemon, free_port, patched, score

HERE = Path(__file__).parent


@pytest.mark.parametrize("method", ["fusion", "stacker"])
def test_a_released_model_keeps_its_identity_scores_and_regions(monkeypatch, method):
    monkeypatch.chdir(HERE / "models-0.2.0")
    released = json.loads(Path(f"{method}.json").read_text())
    assert load_archive(Path(f"{method}.edged")).identity == released["identity"]
    for row, old in zip(score(f"{method}.edged", "pictures", "--colour-only"), released["rows"], strict=True):
        for now, then in zip(row["regions"], old.pop("regions"), strict=True):
            assert now == pytest.approx(then, rel=1e-4)
        assert row["branches"] == pytest.approx(old.pop("branches"), rel=1e-4)
        assert (row["score"] or 0) == pytest.approx(old.pop("score") or 0, rel=1e-4)
        assert {key: row[key] for key in old} == old


def test_an_identity_follows_what_decides_and_survives_the_file(tmp_path):
    released = load_archive(HERE / "models-0.2.0/fusion.edged")

    def repacked(**changes):
        return pack(released.manifest.model_copy(update=changes), released.members)

    write_archive(tmp_path / "new.edged", repacked())
    assert load_archive(tmp_path / "new.edged").identity == repacked().identity == repacked(figures={"a": 1}).identity
    other_limits = released.manifest.health.model_copy(update={"contrast": (1.0, 2.0)})
    assert repacked(health=other_limits).identity != repacked().identity


@pytest.mark.parametrize(
    ("file", "table", "steps"),
    [("outbox.db", "entries", journal_file.FORMAT.steps), ("evidence/index.db", "records", evidence.FORMAT.steps)],
)
def test_a_database_takes_each_step_whole_or_not_at_all(tmp_path, file, table, steps):
    path = Path(shutil.copy(HERE / "version-1/state" / file, tmp_path))

    def rows(*more_steps):
        with contextlib.closing(open_database(path, [*steps, *more_steps])) as connection:
            return connection.execute(f"SELECT * FROM {table}").fetchall()

    before = rows()
    with pytest.raises(sqlite3.OperationalError):
        rows(f"DELETE FROM {table}; SELECT no_such_function()")
    assert rows() == before != []
    step = f"ALTER TABLE {table} ADD COLUMN later DEFAULT 7"
    assert rows(step) == rows(step) == [(*row, 7) for row in before]
    with pytest.raises(BadInput, match="upgrade it"):
        rows()


# The real daemon, which dies at the n-th SQL statement that makes, fills or drops a table.
DYING = """
import os, sqlite3
left, connect = [%d], sqlite3.connect
def count(statement):
    left[0] -= statement.strip().startswith(("CREATE", "ALTER", "DROP", "UPDATE records", "PRAGMA user_version="))
    left[0] or os._exit(9)
sqlite3.connect = lambda *a, **k: (connection := connect(*a, **k), connection.set_trace_callback(count))[0]
"""


def test_a_state_dir_of_the_first_release_opens_whole_after_kills_in_its_migration(
    tmp_path, line, hear, broker, good_frames
):
    shutil.copytree(HERE / "version-1", tmp_path, dirs_exist_ok=True)
    station = {
        "source": good_frames,
        "loop": True,
        "trigger": "mqtt",
        "model": "cap.edged",
        "recipes": {"blue": "cap.edged"},
    }
    for statement in (2, 4, 8, 5):
        with Daemon(tmp_path, free_port(), {"cap": station}, patched(DYING % statement)).start(wait=False) as daemon:
            assert daemon.process.wait(30) == 9
    line(station)
    verdicts = sorted(hear.wait("cap/verdict", 2), key=lambda verdict: verdict["part_id"])
    assert [(v["part_id"], v["recipe"], v["replayed"]) for v in verdicts] == [
        ("A17", "blue", True),
        ("A18", "blue", True),
    ]
    old = evidence.Evidence(tmp_path / "state/evidence").find(evidence.Query(part_id="A17"), 9)
    assert [(record.mark.label, record.files[0].exists()) for record in old] == [("defective", True)]
    assert hear.on("cap/state")[-1]["conditions"] == []
