"""Faults that could end in a pass, in silence, or on the wrong product's model."""

import os
import shutil
import signal
import subprocess
import time

import cv2
import pytest

from edged.adapters.modbus.handshake import Control, Status
from edged.pictures.writing import encode, write_frame, write_picture
from tests.rig.cameras import capture_processes, mjpeg_camera
from tests.rig.parts import cap, scanned_cap, write_series
from tests.rig.plc import Plc
from tests.rig.processes import edged, free_port, patched, score, wait_for

SLOW_DISK = """
import time
from edged.storage.journal_file import JournalFile
commit = JournalFile.commit
JournalFile.commit = lambda self, changes: (time.sleep(2 * bool(changes.entries)), commit(self, changes))[1]
"""


def belt(frames, model, trigger, **keys):
    return {"source": frames, "loop": True, "model": model, "trigger": trigger, **keys}


@pytest.mark.parametrize("paused", ["daemon", "broker"])
def test_a_trigger_that_waited_through_a_pause_gets_no_later_frame(line, hear, broker, stacker, good_frames, paused):
    program = {"daemon": line(belt(good_frames, stacker, "mqtt")), "broker": broker}[paused]
    program.send(signal.SIGSTOP)
    hear.send("cap/trigger", {"part_id": "carrier"})
    time.sleep(0.5)
    program.send(signal.SIGCONT)
    assert "a pause" in hear.wait("cap/verdict")[0]["reason"]
    time.sleep(0.5)
    hear.send("cap/trigger", {"part_id": "carrier"})
    assert hear.wait("cap/verdict", 2)[1]["score"] is not None, "the carrier has come round with another part"


def test_a_plc_trigger_that_waited_through_a_pause_gets_no_later_frame(line, stacker, good_frames):
    daemon = line(belt(good_frames, stacker, "modbus"), modbus={"listen": f"127.0.0.1:{(port := free_port())}"})
    plc = Plc(port)
    plc.scan_until(Status.READY)
    daemon.send(signal.SIGSTOP)
    plc.client.write_registers(0, [int(Control.TRIGGER), 0, 7], no_response_expected=True)
    time.sleep(0.5)
    daemon.send(signal.SIGCONT)
    plc = Plc(port)
    plc.scan_until(Status.RESULT_VALID)
    assert (plc.result_part, Status.NOT_INSPECTED in plc.status) == (7, True)


def test_a_slow_disk_delays_no_verdict_and_all_hear_the_same(line, hear, stacker, good_frames):
    station = belt(good_frames, stacker, "modbus", deadline_ms=500)
    daemon = line(station, command=patched(SLOW_DISK), modbus={"listen": f"127.0.0.1:{(port := free_port())}"})
    plc = Plc(port)
    outcomes = [plc.inspect(part)[1] for part in range(10)]
    assert daemon.metric("edged_stage_seconds_bucket", stage="commit", le="1.0") == 10
    assert Status.NOT_INSPECTED not in outcomes
    assert [v["verdict"] for v in hear.wait("cap/verdict", 10)] == [outcome.name.lower() for outcome in outcomes]
    assert daemon.metric("edged_verdicts_total", verdict="pass") == outcomes.count(Status.PASS)


def test_an_mjpeg_frame_that_is_cut_or_reshaped_is_not_inspected(line, hear, stacker):
    whole, other, wide = (encode(one, ".jpg") for one in (cap(0), cap(1, "stain"), cv2.resize(cap(2), (384, 192))))
    with mjpeg_camera(8, [whole, other[: len(other) * 7 // 10], wide], login="admin:p@ss") as address:
        line({"source": address, "model": stacker, "trigger": "camera"})
        reasons = [(v["reason"] or "judged")[:11] for v in hear.wait("cap/verdict", 6)[:6]]
        assert reasons == ["judged", "frame damag", "wrong shape"] * 2
        hear.wait_condition("cap", "not_inspected")


def test_a_geometry_file_serves_one_part(tmp_path, line, hear, fusion_3d):
    write_frame(tmp_path / "pairs", "1", scanned_cap(100)[0])
    line({"source": "pairs", "model": fusion_3d, "geometry_wait_ms": 2000})
    hear.wait("cap/verdict")
    dented, _ = scanned_cap(200, "dent")
    write_picture(tmp_path / "pairs/rgb/1.png", dented.pixels)
    time.sleep(0.4)
    write_picture(tmp_path / "pairs/depth/1.png", dented.depth)
    assert hear.wait("cap/verdict", 2)[1]["score"] == score(fusion_3d, tmp_path / "pairs")[0]["score"]
    write_picture(tmp_path / "pairs/rgb/1.png", scanned_cap(101)[0].pixels)
    assert hear.wait("cap/verdict", 3)[2]["reason"] == "geometry missing"


def test_a_reused_name_is_a_new_part_and_a_touched_file_is_not(tmp_path, line, hear, stacker):
    image = write_picture(tmp_path / "frames/image.png", cap(0))
    daemon = line({"source": "frames", "model": stacker})
    for count in (1, 2):
        hear.wait("cap/verdict", count)
        image.write_bytes(encode(cap(count, "chip"), ".png"))
        os.utime(image, (0, 0))
    hear.wait("cap/verdict", 3)
    image.touch()
    time.sleep(0.3)
    daemon.stop()
    daemon.start()
    (tmp_path / "frames/part.raw").write_bytes(bytes(range(256)))
    assert hear.wait("cap/verdict", 4)[3]["reason"].startswith("unreadable")
    daemon.stop()
    write_picture(image, cap(9))
    daemon.start()
    assert [v["part_id"] for v in hear.wait("cap/verdict", 5)] == ["image"] * 3 + ["part", "image"]


@pytest.mark.parametrize(("codec", "suffix"), [("MJPG", "avi"), ("XVID", "avi"), ("mp4v", "mp4")])
def test_a_damaged_video_loses_no_part_and_its_end_is_not_ready(tmp_path, line, hear, stacker, codec, suffix):
    whole, damaged = tmp_path / f"whole.{suffix}", tmp_path / f"damaged.{suffix}"
    writer = cv2.VideoWriter(str(whole), cv2.VideoWriter.fourcc(*codec), 30, (192, 192))
    for seed in range(40):
        writer.write(cap(seed))
    writer.release()
    data = bytearray(whole.read_bytes())
    data[len(data) // 2 : len(data) * 6 // 10] = bytes(len(data) * 6 // 10 - len(data) // 2)
    damaged.write_bytes(data)
    line(stations={one.stem: {"source": one, "model": stacker, "trigger": "camera"} for one in (whole, damaged)})
    assert "has ended" in hear.wait_condition("damaged", "camera_lost")["detail"]
    true_scores, scores = ([v["score"] for v in hear.wait(f"{name}/verdict", 40)] for name in ("whole", "damaged"))
    assert None not in true_scores and set(scores) - set(true_scores) == {None}, "no patched-up frame is judged"
    assert len(scores) == 40 and not hear.on("damaged/state")[-1]["ready"]


def change_over(hear, recipe):
    count = len(hear.on("cap/reply")) + 1
    hear.send("cap/command", {"id": count, "recipe": recipe})
    return hear.wait("cap/reply", count)[-1]


def test_the_chosen_recipe_outlives_the_outbox_or_else_nothing_is_judged(tmp_path, line, hear, stacker, fusion):
    def verdict_after_restart(number):
        daemon.start()
        write_series(tmp_path / "frames", 1, first=number)
        return wait_for(lambda: [v for v in hear.on("cap/verdict") if v["part_id"] == str(number)])[0]

    (tmp_path / "frames").mkdir()
    daemon = line({"source": "frames", "model": stacker, "recipes": {"blue": fusion}})
    assert change_over(hear, "blue")["ok"]
    daemon.stop()
    (tmp_path / "state/outbox.db").write_bytes(b"damaged" * 1000)
    assert verdict_after_restart(1)["recipe"] == "blue"
    daemon.stop()
    (tmp_path / "state/recipes/cap.json").write_bytes(bytes(40))
    assert "cannot be read" in edged("check", daemon.config, status=2).stdout
    assert verdict_after_restart(2)["reason"].startswith("recipe unknown")
    assert hear.wait_condition("cap", "recipe_unknown") and not hear.on("cap/state")[-1]["ready"]
    assert change_over(hear, "default")["ok"] and hear.wait_condition("cap", "recipe_unknown", active=False)
    shutil.rmtree(tmp_path / "state/recipes")
    (tmp_path / "state/recipes").touch()
    assert "cannot be stored" in change_over(hear, "blue")["error"]
    assert hear.on("cap/state")[-1]["recipe"] == "default"


def test_files_that_wait_at_a_changeover_keep_their_model_even_across_a_kill(tmp_path, line, hear, stacker, fusion):
    write_series(tmp_path / "frames", 30, first=10)
    daemon = line({"source": "frames", "model": stacker, "recipes": {"blue": fusion}, "fps": 10})
    assert change_over(hear, "blue")["ok"] and len(hear.on("cap/verdict")) < 22
    write_series(tmp_path / "frames", 1, first=90)
    hear.wait("cap/verdict", 24)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    recipes = wait_for(
        lambda: len(found := {v["part_id"]: v["recipe"] for v in hear.on("cap/verdict")}) == 31 and found
    )
    assert recipes == {**{str(number): "default" for number in range(10, 40)}, "90": "blue"}


def test_a_name_that_returns_after_a_changeover_is_of_the_new_product(tmp_path, line, hear, stacker, fusion):
    write_series(tmp_path / "frames", 2)
    daemon = line({"source": "frames", "model": stacker, "recipes": {"blue": fusion}, "fps": 0.01})
    hear.wait("cap/verdict")
    assert change_over(hear, "blue")["ok"]
    daemon.stop()
    write_picture(tmp_path / "frames/1.png", cap(5))
    daemon.start()
    assert [(v["part_id"], v["recipe"]) for v in hear.wait("cap/verdict", 2)] == [("0", "default"), ("1", "blue")]


def test_frames_that_waited_through_a_pause_serve_no_later_trigger(line, hear, stacker):
    """They have no timestamps, and come in a rush."""
    jpegs = [encode(cap(0), ".jpg")]
    with mjpeg_camera(30, jpegs) as address:
        daemon = line({"source": address, "model": stacker, "trigger": "mqtt", "allow_repeats": True, "window_ms": 900})
        time.sleep(0.3)
        (capture,) = capture_processes(daemon)
        capture.suspend()
        time.sleep(0.6)
        jpegs[0] = encode(cap(1, "stain"), ".jpg")
        hear.send("cap/trigger", {"part_id": "stained"})
        time.sleep(0.1)
        capture.resume()
        assert hear.wait("cap/verdict")[0]["verdict"] != "pass"


@pytest.mark.parametrize("paused", ["daemon", "capture process"])
def test_a_frame_without_a_timestamp_keeps_the_age_that_a_pause_gave_it(line, hear, stacker, paused):
    with mjpeg_camera(10) as address:
        daemon = line({"source": address, "model": stacker, "trigger": "camera", "deadline_ms": 400})
        hear.wait("cap/verdict", 2)
        process = capture_processes(daemon)[0] if paused != "daemon" else daemon.process
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.2)
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: len(codes := [v["code"] for v in hear.on("cap/verdict")]) > 16 and codes[-1] is None)
        assert sum(v["code"] == "deadline_missed" for v in hear.on("cap/verdict")) >= 7


def test_geometry_that_came_too_late_for_its_part_serves_no_other(tmp_path, line, hear, fusion_3d):
    (good, _), (dented, _) = scanned_cap(100), scanned_cap(200, "dent")
    write_picture(tmp_path / "pairs/rgb/1.png", good.pixels)
    line({"source": "pairs", "model": fusion_3d})
    assert hear.wait("cap/verdict")[0]["code"] == "geometry_missing"
    for name, pixels in (("depth", good.depth), ("rgb", dented.pixels), ("depth", dented.depth)):
        write_picture(tmp_path / f"pairs/{name}/1.png", pixels)
        time.sleep(0.4)
    assert hear.wait("cap/verdict", 2)[1]["score"] == score(fusion_3d, tmp_path / "pairs")[0]["score"]


@pytest.mark.parametrize(("encoder", "suffix"), [("openh264enc", "h264"), ("x265enc", "hevc"), ("jpegenc", "mjpeg")])
def test_a_video_that_changes_its_size_is_not_squeezed(tmp_path, line, hear, stacker, encoder, suffix):
    for width in (192, 384)[:: -1 if suffix == "h264" else 1]:
        pipeline = f"videotestsrc num-buffers=6 ! video/x-raw,format=I420,width={width},height=192 ! {encoder} ! fdsink"
        with (tmp_path / f"belt.{suffix}").open("ab") as video:
            subprocess.run(
                ["gst-launch-1.0", "-q", *pipeline.split()], stdout=video, stderr=subprocess.DEVNULL, check=True
            )
    line({"source": f"belt.{suffix}", "model": stacker})
    hear.wait_condition("cap", "camera_lost")
    codes = [verdict["code"] for verdict in hear.wait("cap/verdict", 10)]
    assert set(codes[0 if suffix == "h264" else 6 :]) == {"wrong_shape"}


def test_files_that_go_away_with_their_folder_get_one_verdict_and_their_own_model(
    tmp_path, line, hear, stacker, fusion
):
    write_series(tmp_path / "frames", 30, first=10)
    station = {"source": "frames", "model": stacker, "recipes": {"blue": fusion}, "fps": 8}
    daemon = line(station)
    (tmp_path / "frames").rename(tmp_path / "away")
    hear.wait_condition("cap", "camera_lost")
    assert "which files are waiting" in change_over(hear, "blue")["error"]
    (tmp_path / "away").rename(tmp_path / "frames")
    hear.wait_condition("cap", "camera_lost", active=False)
    station["model"] = fusion
    daemon.save()
    daemon.reload()
    assert len(hear.on("cap/verdict")) < 28
    write_series(tmp_path / "frames", 1, first=90)
    verdicts = [(v["part_id"], v["model"].partition("@")[0], v["code"]) for v in hear.wait("cap/verdict", 31)]
    assert verdicts == [*((str(number), "stacker", None) for number in range(10, 40)), ("90", "caps", None)]
