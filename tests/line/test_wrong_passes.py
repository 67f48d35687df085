"""Faults that could end in a pass, in silence, or on the wrong product's model."""

import os
import shutil
import signal
import time

import cv2
import pytest

from edged.pictures.writing import encode, write_frame, write_picture
from edged.plc.handshake import Control, Status
from tests.rig.cameras import mjpeg_camera
from tests.rig.parts import cap, scanned_cap, write_series
from tests.rig.plc import Plc
from tests.rig.processes import edged, free_port, patched, score, wait_for

SLOW_DISK = """
import time
from edged.outputs.outbox import Outbox
commit = Outbox.commit
def slow(self, messages=(), facts=None):
    time.sleep(0.6 if messages and '"pass"' in messages[0][1] else 0)
    return commit(self, messages, facts)
Outbox.commit = slow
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


def test_a_pass_that_the_disk_held_is_not_inspected_everywhere(line, hear, stacker, good_frames):
    station = belt(good_frames, stacker, "modbus", deadline_ms=500)
    daemon = line(station, command=patched(SLOW_DISK), modbus={"listen": f"127.0.0.1:{(port := free_port())}"})
    plc = Plc(port)
    outcomes = [plc.inspect(part)[1] for part in range(3)]
    assert Status.NOT_INSPECTED in outcomes
    assert [v["verdict"] for v in hear.wait("cap/verdict", 3)] == [outcome.name.lower() for outcome in outcomes]
    assert daemon.metric("edged_verdicts_total", verdict="pass") == 0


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
