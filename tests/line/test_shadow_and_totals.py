"""A shadow model beside the running one, and `edged report` on what both did."""

import csv
import json
import os
import shutil
import signal
from collections import Counter

from tests.rig.parts import BLUE, write_series
from tests.rig.processes import edged, wait_for


def report(daemon, *options):
    return json.loads(edged("report", daemon.config, "--json", *options).stdout)


def test_a_shadow_has_no_say_and_its_disagreements_are_kept(tmp_path, line, hear, fusion, blue_fusion, fusion_3d):
    frames = write_series(tmp_path / "frames", 3)
    write_series(frames, 2, first=3, colour=BLUE)
    write_series(frames, 1, "stain", first=5)
    station = {"source": frames, "model": fusion, "shadow": blue_fusion, "recipes": {"plain": fusion, "new": fusion}}
    daemon = line(station | {"shadows": {"new": fusion_3d}}, evidence={"pass_every": 0})
    assert [one["verdict"] for one in hear.wait("cap/verdict", 6)] == ["pass"] * 3 + ["fail"] * 3
    wait_for(lambda: daemon.metric("edged_shadow_parts_total", outcome="judged") == 6)
    counted = {
        way: daemon.metric("edged_shadow_disagreements_total", direction=way)
        for way in ("shadow_rejects", "shadow_passes")
    }
    assert counted == {"shadow_rejects": 3, "shadow_passes": 2}

    (shadow,) = [one for one in daemon.workers() if os.sched_getscheduler(one.pid) == os.SCHED_IDLE]
    shadow.suspend()
    write_series(frames, 70, first=100)
    assert all(one["verdict"] != "not_inspected" for one in hear.wait("cap/verdict", 76))
    assert daemon.metric("edged_shadow_parts_total", outcome="skipped") == 6

    hear.send("cap/command", {"id": "1", "recipe": "new"})
    assert hear.wait("cap/reply")[0]["ok"] and "needs geometry" in hear.wait_condition("cap", "shadow_down")["detail"]
    hear.send("cap/command", {"id": "2", "recipe": "plain"})
    hear.wait("cap/reply", 2)
    write_series(frames, 1, first=200)
    hear.wait("cap/verdict", 77)
    daemon.stop()
    assert report(daemon)["stations"]["cap"]["shadow"] == {"skipped": 70, "agreed": 1, **counted}
    kept = {row["part_id"]: row for row in csv.DictReader(edged("evidence", daemon.config).stdout.splitlines())}
    assert [kept[part]["shadow_verdict"] for part in "012345"] == ["fail"] * 3 + ["pass"] * 2 + [""]
    assert all(kept[part]["picture"] for part in "012345")


def test_the_report_counts_each_part_once_across_kills(tmp_path, line, hear, stacker):
    frames = write_series(tmp_path / "frames", 150)
    write_series(frames, 10, "stain", first=150)
    (frames / "broken.png").write_bytes(b"")
    daemon = line({"source": frames, "model": stacker, "fps": 150}, shifts=["00:00", "8:00"], outbox={"max_mb": 0.03})
    hear.wait("cap/verdict", 30)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    wait_for(lambda: any(one["part_id"] == "broken" for one in hear.on("cap/verdict")))
    shutil.rmtree(frames)
    hear.wait_condition("cap", "camera_lost")
    frames.mkdir()
    totals = wait_for(
        lambda: (own := report(daemon)["stations"]["cap"])["condition_seconds"].get("camera_lost") and own
    )
    daemon.stop()

    assert totals["parts"] == 161 and totals["reasons"] == {"unreadable": 1} and totals["defects"]["stain"] >= 8
    assert totals["yield"] == totals["pass"] / 161 and totals["models"][0]["recipe"] == "default"
    heard = {one["part_id"]: one for one in hear.on("cap/verdict")}
    cut = sorted(one["captured_at"] for one in heard.values())[-10]
    recent = Counter(one["verdict"] for one in heard.values() if one["captured_at"] >= cut)
    since = report(daemon, "--since", cut)
    assert {verdict: since["stations"]["cap"][verdict] for verdict in recent} == recent and not since["notes"]
    assert "reaches back past what is kept" in report(daemon, "--since", "2020-01-01")["notes"][0]
    assert "cap" in edged("report", daemon.config, "--shift", "last").stdout
    for extreme in ("--day=9999-12-31", "--since=0001-01-01T00:00Z"):
        assert "give a time" in edged("report", daemon.config, extreme, status=2).stderr
    rows = csv.DictReader(edged("report", daemon.config, "--csv", "--by", "shift").stdout.splitlines())
    assert sum(int(row["parts"]) for row in rows) == 161
