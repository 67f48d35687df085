"""Several cameras on one part."""

import json
import shutil
import time

from edged.pictures.writing import write_picture
from tests.rig.cameras import capture_processes, replay_pipeline
from tests.rig.parts import BLUE, cap, write_series
from tests.rig.processes import edged, fetch, patched, score, wait_for

SLOW_SIDE = """
import asyncio
from edged.stations.model_queue import ModelQueue
finish, free_at = ModelQueue.finish, [0]
def slowly(self, *result):
    loop = asyncio.get_running_loop()
    free_at[0] = max(free_at[0], loop.time()) + 0.05 * (self.view == "side")
    loop.call_at(free_at[0] if self.view == "side" else 0, finish, self, *result)
ModelQueue.finish = slowly
"""


def by_view(verdict):
    return {view: finding["verdict"] for view, finding in verdict["views"].items()}


def test_files_are_paired_by_name_and_never_with_another_parts(tmp_path, line, hear, stacker, fusion):
    top, side = (tmp_path / name for name in ("top", "side"))
    top.mkdir()
    side.mkdir()
    daemon = line({"source": top, "model": stacker, "views": {"side": {"source": side, "model": fusion}}})

    def part(count, top_picture, side_picture):
        write_picture(top / "latest.png", top_picture)
        if side_picture is not None:
            write_picture(side / "latest.bmp", side_picture)
        return hear.wait("cap/verdict", count)[-1]

    assert by_view(part(1, cap(0), cap(1))) == {"main": "pass", "side": "pass"}
    failed = part(2, cap(2), cap(3, "stain"))
    assert (failed["verdict"], failed["kind"], failed["view"], by_view(failed)["main"]) == (
        "fail",
        "stain",
        "side",
        "pass",
    )
    lacking = part(3, cap(4), None)
    assert (lacking["code"], lacking["reason"].endswith("(view side)")) == ("no_frame", True)
    assert part(4, cap(5, "chip"), None)["verdict"] == "fail"
    write_picture(side / "latest.bmp", cap(6))  # the last part's, and late
    assert by_view(part(5, cap(6), cap(7, "stain"))) == {"main": "pass", "side": "fail"}
    write_picture(side / "latest.bmp", cap(8))  # of a part that the main camera missed
    time.sleep(1.2)
    write_picture(top / "latest.png", cap(9))
    time.sleep(0.4)
    write_picture(side / "latest.bmp", cap(10, "stain"))
    assert hear.wait("cap/verdict", 6)[-1]["verdict"] == "fail"

    lacks_side = wait_for(lambda: json.loads(fetch(f"{daemon.url}/api/records?verdict=not_inspected")[1]))[-1]
    assert fetch(f"{daemon.url}/api/records/{lacks_side['id']}/picture")[0] == 200
    (record,) = [one for one in json.loads(fetch(f"{daemon.url}/api/records")[1]) if one["seq"] == 2]
    assert fetch(f"{daemon.url}/api/records/{record['id']}/picture?view=main")[0] == 200
    folder = json.loads(fetch(f"{daemon.url}/api/records/{record['id']}/label", {"label": "defective"})[1])["folder"]
    assert folder.endswith("default@side") and len(list(tmp_path.glob("state/reviewed/*/*/*/*"))) == 1
    kept = [json.loads(row) for row in edged("evidence", daemon.config, "--json").stdout.splitlines()]
    pictures = next(one["pictures"] for one in kept if one["seq"] == 2)
    assert score(fusion, pictures["side"])[0]["score"] == failed["score"] and "main" in pictures

    shutil.rmtree(side)
    assert "views.side.source" in hear.wait_condition("cap", "camera_lost")["detail"]


def test_a_part_that_the_main_camera_missed_gets_one_verdict(tmp_path, line, hear, stacker):
    top, side, below = (tmp_path / name for name in ("top", "top/side", "below"))
    write_picture(side / "of a time before the station.png", cap(0))
    below.mkdir()
    write_picture(top / "late.png", cap(1))
    views = {folder.name: {"source": folder, "model": stacker} for folder in (side, below)}
    line({"source": top, "model": stacker, "geometry_wait_ms": 50, "views": views})
    hear.wait("cap/verdict")
    (top / "late.png").unlink()
    write_picture(side / "late.bmp", cap(2))  # its part has had a verdict

    write_picture(below / "missed.bmp", cap(3))
    write_picture(side / "missed.png", cap(4))
    missed = hear.wait("cap/verdict", 2)[-1]
    assert (missed["part_id"], missed["verdict"], missed["code"]) == ("missed", "not_inspected", "no_frame")

    write_picture(below / "next.png", cap(5))
    assert [verdict["part_id"] for verdict in hear.wait("cap/verdict", 3)] == ["late", "missed", "next"]


def test_a_quick_view_does_not_use_up_a_slow_views_deadline_in_a_backlog(tmp_path, line, hear, stacker, fusion):
    top, side = (write_series(tmp_path / name, 20) for name in ("top", "side"))
    station = {
        "source": top,
        "model": stacker,
        "views": {"side": {"source": side, "model": fusion}},
        "deadline_ms": 400,
    }
    line(station, command=patched(SLOW_SIDE))
    assert [one["code"] for one in hear.wait("cap/verdict", 20)] == [None] * 20


def test_one_trigger_one_verdict_and_a_changeover_of_all_views_or_none(tmp_path, line, hear, fusion, blue_fusion):
    red, blue = write_series(tmp_path / "red", 4), write_series(tmp_path / "blue", 4, colour=BLUE)
    side = {"source": f"gst:{replay_pipeline(blue)}", "model": fusion}
    side["recipes"] = {"mixed": blue_fusion, "broken": "absent.edged"}
    station = {"source": red, "loop": True, "trigger": "mqtt", "model": fusion, "deadline_ms": 600, "stall_s": 60}
    daemon = line(station | {"recipes": {"mixed": fusion, "broken": blue_fusion}, "views": {"side": side}})
    checked = edged("check", daemon.config, status=2).stdout
    assert (
        "FAILED  stations.cap.views.side.recipes.broken" in checked
        and "ok      stations.cap.views.side.source" in checked
    )

    def part(count):
        hear.send("cap/trigger", {"part_id": count})
        return hear.wait("cap/verdict", count)[-1]

    hear.send("cap/command", {"id": "1", "recipe": "broken"})
    assert not hear.wait("cap/reply")[0]["ok"] and by_view(part(1)) == {"main": "pass", "side": "fail"}
    hear.send("cap/command", {"id": "2", "recipe": "mixed"})
    assert hear.wait("cap/reply", 2)[1]["ok"]
    verdict = part(2)
    assert verdict["verdict"] == "pass" and verdict["views"]["side"]["model"].startswith("blue@")
    next(one for one in capture_processes(daemon) if one.children()).suspend()
    wait_for(lambda: daemon.metric("edged_verdicts_total") == 2)
    assert (by_view(part(3)), len(hear.on("cap/verdict"))) == ({"main": "pass", "side": "not_inspected"}, 3)

    edged("capture", daemon.config, tmp_path / "captured", "--station", "cap", "--count", 2)
    assert sorted(path.parent.name for path in (tmp_path / "captured").rglob("*.png")) == ["main"] * 2 + ["side"] * 2


def test_cameras_that_run_freely_and_a_reload_that_takes_a_view_away(line, hear, stacker, good_frames):
    source = f"gst:{replay_pipeline(good_frames)}"
    daemon = line({"source": source, "model": stacker, "views": {"side": {"source": source, "model": stacker}}})
    wait_for(lambda: sum(one["verdict"] == "pass" and len(one["views"]) == 2 for one in hear.on("cap/verdict")) > 10)
    del daemon.keys["stations"]["cap"]["views"]
    daemon.save()
    daemon.reload()
    wait_for(lambda: "views" not in (last := hear.on("cap/verdict")[-1]) and last["verdict"] == "pass")
    assert "ERROR" not in daemon.log
