"""Faults that could lose a record, or repeat a verdict, without a word."""

import contextlib
import resource
import shutil
import signal
import socket
import sqlite3
import time

import psutil
import pytest

from edged.adapters.modbus.handshake import Status
from edged.storage.evidence import Evidence
from edged.storage.evidence_query import Query
from tests.rig.cameras import replay_pipeline
from tests.rig.parts import write_series
from tests.rig.plc import Plc
from tests.rig.processes import fetch, free_port, patched, wait_for

# Room for a dozen frames, and a disk that takes twenty a second.
OVERLOADED_DISK = """
import time
from edged.adapters.evidence import queue
from edged.storage import evidence_writer
queue.BEHIND_BYTES, queue.MAX_BYTES, write = 100_000, 1_500_000, evidence_writer.write_frame
evidence_writer.write_frame = lambda *arguments, **options: (time.sleep(0.05), write(*arguments, **options))[1]
from edged.stations import read_ahead
read_ahead.MAX_PARTS = 4
"""
CLOCK_AHEAD = "import time; real = time.time; time.time = lambda: real() + 400 * 86_400"


def kept(daemon):
    return list(Evidence(daemon.folder / "state/evidence").find_all(Query()))


def zero(path, start):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(100))


def test_a_folder_waits_for_the_disk(tmp_path, line, stacker):
    daemon = line(
        {"source": write_series(tmp_path / "frames", 40, "chip"), "model": stacker}, command=patched(OVERLOADED_DISK)
    )
    wait_for(lambda: len(kept(daemon)) == 40)
    assert all(record.files[0].exists() for record in kept(daemon))
    assert daemon.metric("edged_evidence_skipped_total") == 0


def test_under_overload_every_reject_has_its_record_and_passes_lose_their_pictures_first(tmp_path, line, hear, stacker):
    write_series(write_series(tmp_path / "frames", 2), 1, "chip", first=2)
    station = {"source": f"gst:{replay_pipeline(tmp_path / 'frames', 45)}", "model": stacker, "trigger": "camera"}
    daemon = line(station, command=patched(OVERLOADED_DISK), evidence={"pass_every": 1})
    hear.wait_condition("cap", "pictures_dropped")
    hear.wait("cap/verdict", 90)
    daemon.stop()
    rejects = {v["seq"] for v in hear.on("cap/verdict") if v["verdict"] != "pass"}
    with_picture = {record.verdict["seq"] for record in kept(daemon) if record.files}
    assert rejects <= {record.verdict["seq"] for record in kept(daemon)}
    assert len(rejects & with_picture) > 0.8 * len(rejects) and len(with_picture) < 0.8 * len(hear.on("cap/verdict"))


def test_a_camera_that_keeps_the_disk_behind_stops_no_folder_and_no_recovery(tmp_path, line, hear, stacker):
    rejects, frames = write_series(tmp_path / "rejects", 2, "chip"), write_series(tmp_path / "frames", 1)
    camera = {"source": f"gst:{replay_pipeline(rejects, 60)}", "model": stacker, "trigger": "camera"}
    daemon = line(
        stations={"cap": camera, "files": {"source": frames, "model": stacker}}, command=patched(OVERLOADED_DISK)
    )
    hear.wait_condition("cap", "pictures_dropped")
    write_series(frames, 20, first=1)
    hear.wait("files/verdict", 21)
    process = psutil.Process(daemon.process.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    wait_for(lambda: "evidence" in hear.wait_condition("cap", "storage")["detail"])
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    hear.wait_condition("cap", "storage", active=False)


def test_a_kill_on_a_full_disk_is_reported_and_its_repeats_are_marked(tmp_path, line, hear, stacker):
    daemon = line({"source": write_series(tmp_path / "frames", 2), "model": stacker})
    hear.wait("cap/verdict", 2)
    wait_for(lambda: time.sleep(0.5) or daemon.metric("edged_outbox_messages") == 0)
    psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    write_series(tmp_path / "frames", 3, first=2)
    hear.wait("cap/verdict", 5)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert "3 verdicts" in hear.wait_condition("cap", "records_lost")["detail"]
    write_series(tmp_path / "frames", 1, first=5)
    after = [(v["part_id"], v["replayed"]) for v in hear.wait("cap/verdict", 9)[5:]]
    assert after == [("2", True), ("3", True), ("4", True), ("5", False)]


def test_a_damaged_outbox_gives_up_what_it_can_and_says_what_it_cannot(tmp_path, line, hear, broker, stacker):
    broker.stop()
    daemon = line({"source": write_series(tmp_path / "frames", 20), "model": stacker})
    wait_for(lambda: daemon.metric("edged_verdicts_total") == 20)
    waiting = daemon.metric("edged_outbox_messages")
    daemon.stop()
    outbox = tmp_path / "state/outbox.db"
    zero(outbox, outbox.read_bytes().rindex(b'"part_id": "7"'))
    broker.start()
    daemon.start()
    assert "was damaged" in hear.wait_condition("cap", "records_lost")["detail"]
    assert {v["part_id"] for v in hear.wait("cap/verdict", 19)} == set(map(str, range(20))) - {"7"}
    assert waiting >= 20 and daemon.metric("edged_outbox_dropped_total", reason="disk") == 1


@pytest.mark.parametrize("place", ["header", "schema", "records"])
def test_a_damaged_evidence_index_recovers_within_the_quota(tmp_path, line, hear, stacker, place):
    daemon = line({"source": write_series(tmp_path / "frames", 8, "chip"), "model": stacker}, evidence={"max_mb": 0.7})
    wait_for(lambda: any(record.verdict["seq"] == 8 for record in kept(daemon)))
    daemon.stop()
    zero(tmp_path / "state/evidence/index.db", {"header": 0, "schema": 100, "records": 4096}[place])
    write_series(tmp_path / "frames", 6, "chip", first=10)
    daemon.start()
    hear.wait_condition("cap", "records_lost")
    hear.wait("cap/verdict", 14)
    daemon.stop()
    assert {str(number) for number in range(10, 16)} <= {record.verdict["part_id"] for record in kept(daemon)}
    assert sum(path.stat().st_size for path in tmp_path.glob("state/evidence/cap/*/*")) <= 0.7e6


def test_a_clock_that_steps_forward_deletes_no_evidence(tmp_path, line, stacker):
    daemon = line({"source": write_series(tmp_path / "frames", 2, "chip"), "model": stacker})
    wait_for(lambda: len(kept(daemon)) == 2)
    daemon.stop()
    write_series(tmp_path / "frames", 1, "chip", first=2)
    daemon.command = patched(CLOCK_AHEAD)
    daemon.start()
    wait_for(lambda: len(kept(daemon)) == 3)
    daemon.stop()
    assert len(kept(daemon)) == 3


def test_a_reload_that_names_a_busy_port_leaves_the_plc_its_connection_and_result(line, stacker, good_frames):
    station = {"source": good_frames, "loop": True, "model": stacker, "trigger": "modbus"}
    daemon = line(station, modbus={"listen": f"127.0.0.1:{(port := free_port())}"})
    (plc := Plc(port)).trigger(5)
    plc.scan_until(Status.RESULT_VALID)
    connection = plc.client.socket
    with socket.create_server(("127.0.0.1", 0)) as busy:
        daemon.keys["modbus"]["listen"] = f"127.0.0.1:{busy.getsockname()[1]}"
        daemon.save()
        daemon.reload()
    assert Status.RESULT_VALID in plc.scan() and plc.result_part == 5 and plc.client.socket is connection
    assert daemon.metric("edged_reloads_total", outcome="failed") == 1


def test_storage_clears_once_evidence_is_turned_off(tmp_path, line, hear, stacker):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/evidence").touch()
    daemon = line({"source": write_series(tmp_path / "frames", 1, "chip"), "model": stacker})
    hear.wait_condition("cap", "storage")
    daemon.keys["evidence"] = {"enabled": False}
    daemon.save()
    daemon.reload()
    hear.wait_condition("cap", "storage", active=False)


def test_databases_that_are_deleted_under_the_daemon_come_back(tmp_path, line, hear, stacker):
    daemon = line({"source": write_series(tmp_path / "frames", 2, "chip"), "model": stacker})
    wait_for(lambda: len(kept(daemon)) == 2)
    shutil.rmtree(tmp_path / "state/evidence")
    (tmp_path / "state/outbox.db").unlink()
    write_series(tmp_path / "frames", 1, "chip", first=2)
    assert wait_for(lambda: kept(daemon))[0].files[0].exists()
    daemon.stop(signal.SIGKILL)
    write_series(tmp_path / "frames", 1, first=3)
    daemon.start()
    wait_for(lambda: any(v["part_id"] == "3" for v in hear.on("cap/verdict")))
    assert len({(v["boot"], v["seq"]) for v in hear.on("cap/verdict")}) == 4


def test_a_locked_outbox_is_still_read(tmp_path, line, hear, stacker):
    daemon = line({"source": write_series(tmp_path / "frames", 2), "model": stacker})
    hear.wait("cap/verdict", 2)
    daemon.stop(signal.SIGKILL)
    write_series(tmp_path / "frames", 1, first=2)
    with contextlib.closing(sqlite3.connect(tmp_path / "state/outbox.db")) as other:
        other.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE")
        daemon.start()
        hear.wait_condition("cap", "storage")
        assert [(v["part_id"], v["replayed"]) for v in hear.wait("cap/verdict", 3)[2:]] == [("2", False)]
    hear.wait_condition("cap", "storage", active=False)


def test_a_reload_that_fails_at_a_camera_brings_back_the_very_model_and_result(
    tmp_path, line, stacker, fusion, good_frames
):
    station = {"source": good_frames, "loop": True, "model": shutil.copy(stacker, tmp_path), "trigger": "modbus"}
    daemon = line(station, modbus={"listen": f"127.0.0.1:{(port := free_port())}"})
    (plc := Plc(port)).trigger(5)
    plc.scan_until(Status.RESULT_VALID)
    shutil.copy(fusion, station["model"])
    daemon.keys["stations"] = {"renamed": {**station, "source": "gst:nosuchsrc"}}
    daemon.save()
    daemon.reload()
    assert Plc(port).result_part == 5 and '"model": "stacker@' in fetch(f"{daemon.url}/api/live")[1]
