import csv
import io
import json
import os
from pathlib import Path

import numpy as np

from edged.pictures.reading import read_pixels
from edged.pictures.writing import write_frame
from tests.rig.parts import scanned_cap, write_series
from tests.rig.processes import EDGED, edged, score, wait_for


def records(daemon, *options):
    return [json.loads(row) for row in edged("evidence", daemon.config, "--json", *options).stdout.splitlines()]


def test_a_kept_pair_scores_the_same_and_is_found_by_id_and_time(tmp_path, line, hear, fusion_3d):
    for seed, name in enumerate(["=1+1", "b"]):
        write_frame(tmp_path / "pairs", name, scanned_cap(200 + seed, "dent")[0])
    daemon = line({"source": "pairs", "model": fusion_3d})
    first, second = hear.wait("cap/verdict", 2)
    daemon.stop()

    (record,) = records(daemon, "--part-id", "=1+1")
    assert score(fusion_3d, record["picture"])[0]["score"] == first["score"] == record["score"]
    assert [r["part_id"] for r in records(daemon, "--since", second["captured_at"])] == ["b"]
    assert [r["part_id"] for r in records(daemon, "--until", second["captured_at"])] == ["=1+1"]
    table = csv.DictReader(io.StringIO(edged("evidence", tmp_path / "state").stdout))
    assert [row["part_id"] for row in table] == ["b", "'=1+1"]


def test_a_busy_line_keeps_frames_uncompressed_and_whole(tmp_path, line, fusion):
    frames = write_series(tmp_path / "frames", 1, "chip")
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *EDGED]
    daemon = line({"source": frames, "loop": True, "model": fusion}, command=one_core)
    wait_for(lambda: any((tmp_path / "state/evidence").rglob("[0-9]*.bmp")))
    daemon.stop()
    kept = next(record["picture"] for record in records(daemon) if record["picture"].endswith(".bmp"))
    assert np.array_equal(read_pixels(Path(kept)), read_pixels(frames / "0.png"))


def test_quotas_of_size_and_age(tmp_path, line, hear, stacker):
    write_series(tmp_path / "frames", 30, "chip")
    daemon = line({"source": "frames", "model": stacker}, evidence={"max_mb": 0.5})
    wait_for(lambda: daemon.metric("edged_evidence_bytes") and records(daemon)[0]["seq"] == 30)
    kept = list((tmp_path / "state/evidence").rglob("*-*-*.*"))
    assert 0.3e6 < sum(path.stat().st_size for path in kept) <= 0.5e6
    assert [record["seq"] for record in records(daemon)] == list(range(30, 30 - len(kept), -1))

    daemon.keys["evidence"] = {"max_age_days": 1e-6}
    daemon.save()
    daemon.reload()
    wait_for(lambda: not records(daemon))
    assert not (tmp_path / "state/evidence/cap").exists()
