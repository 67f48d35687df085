import os
import shutil
import signal
import subprocess
import time

import pytest

from edged.pictures.writing import encode, write_frame, write_picture
from tests.rig.parts import cap, scanned_cap, write_series
from tests.rig.processes import edged, fetch, patched, score, wait_for


@pytest.mark.parametrize("method", ["stacker", "fusion"])
def test_verdicts_equal_those_of_score_and_are_counted(method, request, tmp_path, line, hear, broker):
    model = request.getfixturevalue(method)
    frames = tmp_path / "frames"
    for number in range(8):
        write_picture(frames / f"{number}.png", cap(number, "chip" if number > 4 else None).repeat(4, 0).repeat(4, 1))
    expected = score(model, frames)
    rejected = [row for row in expected if row["verdict"] != "pass"]
    assert 3 <= len(rejected) < 8
    listen = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-t", "edged/+/+/alarm", "-W", "30"]
    with subprocess.Popen([*listen, "-C", str(len(rejected))], stdout=subprocess.PIPE, text=True) as alarms:
        daemon = line({"source": "frames", "model": model})
        assert alarms.stdout.read().count('"verdict": "fail"') == len(rejected)

    verdicts = hear.wait("cap/verdict", 8)
    assert [(v["part_id"], v["seq"], v["replayed"]) for v in verdicts] == [(str(n), n + 1, False) for n in range(8)]
    assert [(v["verdict"], v["score"], v["regions"]) for v in verdicts] == [
        (r["verdict"], r["score"], r["regions"]) for r in expected
    ]
    assert daemon.metric("edged_verdicts_total", verdict="fail") == len(rejected)
    assert daemon.metric("edged_verdict_latency_seconds_count") == 8
    assert fetch(f"{daemon.url}/healthz")[0] == 200
    assert hear.on("cap/state")[-1] == {
        "ready": True,
        "model": verdicts[0]["model"],
        "recipe": "default",
        "conditions": [],
    }

    assert daemon.stop() == 0
    assert hear.wait("status", 2) == ["online", "offline"]
    assert hear.on("cap/state")[-1]["ready"] is False


def test_a_file_being_written_is_inspected_once_and_whole(tmp_path, line, hear, stacker):
    (tmp_path / "frames").mkdir()
    line({"source": "frames", "model": stacker})
    data = encode(cap(0), ".jpg")
    with (tmp_path / "frames/slow.JPG").open("wb", buffering=0) as file:
        for start in range(0, len(data), len(data) // 3):
            time.sleep(0.4)
            file.write(data[start : start + len(data) // 3])
    (tmp_path / "frames/text.png").write_text("not a picture")
    (tmp_path / "frames/Thumbs.db").write_text("clutter")
    (tmp_path / "frames/._z.jpg").write_text("clutter")
    write_picture(tmp_path / "frames/wide.png", cap(1)[:60])
    write_picture(tmp_path / os.fsdecode(b"frames/z\xe4.png"), cap(2))

    verdicts = hear.wait("cap/verdict", 4)
    assert [v["part_id"] for v in verdicts] == ["slow", "text", "wide", "z\\xe4"]
    assert verdicts[0]["score"] == score(stacker, tmp_path / "frames/slow.JPG")[0]["score"]
    assert verdicts[1]["reason"].startswith("unreadable")
    assert "192x60" in verdicts[2]["reason"] and "192x192" in verdicts[2]["reason"]


def test_a_killed_daemon_resumes_with_no_file_twice_or_skipped(tmp_path, line, hear, stacker):
    write_series(tmp_path / "frames", 60)
    daemon = line({"source": "frames", "model": stacker, "fps": 60})
    for count in (10, 35):
        hear.wait("cap/verdict", count)
        daemon.stop(signal.SIGKILL)
        daemon.start()
    wait_for(lambda: len({v["part_id"] for v in hear.on("cap/verdict")}) == 60)
    wait_for(lambda: daemon.metric("edged_outbox_messages") == 0)
    assert len({(v["boot"], v["seq"]) for v in hear.on("cap/verdict")}) == 60
    assert "offline" in hear.on("status")


def test_a_name_that_was_removed_is_new_again_and_a_lost_folder_is_reported(tmp_path, line, hear, stacker):
    write_series(tmp_path / "frames", 1)
    line({"source": "frames", "model": stacker})
    hear.wait("cap/verdict")
    (tmp_path / "frames/0.png").unlink()
    time.sleep(0.5)
    write_series(tmp_path / "frames", 1)
    hear.wait("cap/verdict", 2)
    shutil.rmtree(tmp_path / "frames")
    hear.wait_condition("cap", "camera_lost")
    (tmp_path / "frames").mkdir()
    hear.wait_condition("cap", "camera_lost", active=False)
    write_series(tmp_path / "frames", 1, "chip")
    assert hear.wait("cap/verdict", 3)[2]["verdict"] == "fail"


def test_the_daemons_own_pictures_are_no_parts(tmp_path, line, hear, stacker):
    write_series(tmp_path, 1, "chip")
    edged("score", stacker, tmp_path, "--overlays", tmp_path / "heat")
    line({"source": ".", "model": stacker})
    wait_for(lambda: any(tmp_path.glob("state/evidence/cap/*/[0-9]*")))
    write_picture(tmp_path / "z/last.png", cap(1))
    assert [v["part_id"] for v in hear.wait("cap/verdict", 2)] == ["0", "last"]


def test_pairs_and_missing_geometry(tmp_path, line, hear, fusion_3d):
    write_frame(tmp_path / "pairs", "a", scanned_cap(200, "dent")[0])
    write_picture(tmp_path / "pairs/rgb/b.png", cap(0))
    station = {"source": "pairs", "model": fusion_3d}
    daemon = line(stations={"cap": station, "lenient": {**station, "colour_only": True}})

    dented, alone = hear.wait("cap/verdict", 2)
    assert (dented["verdict"], alone["verdict"], alone["reason"]) == ("fail", "not_inspected", "geometry missing")
    assert [(v["colour_only"], v["score"] is None) for v in hear.wait("lenient/verdict", 2)] == [
        (False, False),
        (True, False),
    ]
    hear.wait_condition("lenient", "geometry_missing")
    with open(f"/proc/{daemon.workers()[0].pid}/maps") as libraries:  # noqa: PTH123
        assert not any(name in row for row in libraries for name in ("libtorch", "sklearn", "xgboost"))


def test_a_late_result_is_never_a_pass(tmp_path, line, hear, fusion_3d):
    for seed in range(6):
        write_frame(tmp_path / "pairs", str(seed), scanned_cap(seed)[0])
    line({"source": "pairs", "model": fusion_3d, "deadline_ms": 1})
    assert {(v["verdict"], v["reason"]) for v in hear.wait("cap/verdict", 6)} == {("not_inspected", "deadline missed")}
    hear.wait_condition("cap", "missed_deadlines")


def test_a_new_file_is_found_with_no_listing_and_on_a_share_with_no_word_from_the_kernel(tmp_path, line, hear, stacker):
    no_listings = "from edged.sources import scanner; scanner.POLL_S = 999"
    no_events = "import watchfiles; watchfiles.watch = lambda *_, **__: iter(())"
    write_series(tmp_path / "frames", 1)
    daemon = line({"source": "frames", "model": stacker}, command=patched(no_listings))
    hear.wait("cap/verdict")
    for count, name in enumerate(["10-11-12.346", "10-11-12.347"], 2):
        (tmp_path / "frames" / name).write_bytes(encode(cap(count), ".png"))
        assert hear.wait("cap/verdict", count)[-1]["part_id"] == name
        daemon.stop()
        daemon.command = patched(no_events)
        daemon.start()


def test_a_share_that_hangs_is_reported(line, hear, stacker, good_frames):
    hanging = """
import time
from edged.sources import judged_files, scanner
scanner.STUCK_S, judged_files.JudgedFiles.rewritten = 1, lambda _: time.sleep(99)
"""
    line({"source": good_frames, "model": stacker}, command=patched(hanging))
    assert "does not answer" in hear.wait_condition("cap", "camera_lost")["detail"]
