"""Under systemd: the watchdog, reloads, changeover, and a disk that refuses."""

import contextlib
import resource
import shutil
import signal
import socket
import time

import psutil
import pytest

from tests.rig.cameras import capture_processes, replay_pipeline
from tests.rig.parts import write_series
from tests.rig.processes import edged, fetch, patched, wait_for


@pytest.mark.parametrize(("fault", "code"), [("suspend", "deadline_missed"), ("kill", "model_error")])
def test_a_worker_that_hangs_or_dies_is_replaced_by_one_with_the_same_model(
    tmp_path, line, hear, stacker, good_frames, fault, code
):
    station = {"source": good_frames, "loop": True, "trigger": "mqtt", "deadline_ms": 500}
    daemon = line({**station, "model": shutil.copy(stacker, tmp_path)})
    (tmp_path / stacker.name).write_text("overwritten")
    (worker,) = daemon.workers()
    worker.suspend()
    hear.send("cap/trigger", {"part_id": 1})
    time.sleep(0.2)
    getattr(worker, fault)()
    assert hear.wait("cap/verdict")[0]["code"] == code
    assert hear.wait("cap/alarm/model_stuck", 2)[0]["active"] and not worker.is_running()
    hear.send("cap/trigger", {"part_id": 2})
    first, second = hear.wait("cap/verdict", 2)
    assert second["score"] is not None and second["model"] == first["model"]
    (worker,) = daemon.workers()
    daemon.stop(signal.SIGKILL)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 5)


def test_a_model_that_gets_no_worker_starves_the_watchdog(line, hear, stacker, good_frames):
    no_more_workers = (
        "import signal, sys; signal.signal(signal.SIGUSR1, lambda *_: setattr(sys, 'executable', 'false'))"
    )
    daemon = line({"source": good_frames, "loop": True, "fps": 20, "model": stacker}, command=patched(no_more_workers))
    wait_for(lambda: "WATCHDOG=1" in daemon.notifications())
    daemon.send(signal.SIGUSR1)
    daemon.workers()[0].kill()
    wait_for(lambda: "did not start" in hear.wait_condition("cap", "model_stuck")["detail"])
    daemon.notifications()
    time.sleep(1)
    assert "WATCHDOG=1" not in daemon.notifications()
    assert fetch(f"{daemon.url}/healthz")[0] == 503
    assert daemon.stop() == 0


def test_reload(line, hear, stacker, fusion, good_frames):
    station = {"source": f"gst:{replay_pipeline(good_frames)}", "model": stacker, "trigger": "camera"}
    daemon = line(station)
    camera = capture_processes(daemon)

    def models_after(**changes):
        station.update(changes)
        daemon.save()
        daemon.reload()
        count = len(hear.on("cap/verdict"))
        return hear.wait("cap/verdict", count + 3)[-1]["model"].partition("@")[0]

    assert models_after(model=fusion) == "caps"
    assert models_after(deadline_ms="soon", model=stacker) == "caps"
    assert models_after(deadline_ms=900, model=daemon.config) == "caps"
    assert capture_processes(daemon) == camera
    verdicts = hear.on("cap/verdict")
    assert [(v["seq"], v["part_id"]) for v in verdicts] == [(n, str(n)) for n in range(1, len(verdicts) + 1)]
    assert all(v["score"] is not None for v in verdicts)

    assert models_after(model=stacker, source="gst:nosuchsrc") == "caps"
    assert daemon.metric("edged_reloads_total", outcome="failed") == 3

    daemon.keys["stations"] = {"new": {"source": good_frames, "model": stacker}}
    daemon.save()
    daemon.reload()
    hear.wait("new/verdict", 8)
    assert daemon.metric("edged_camera_up", station="cap") is None and not capture_processes(daemon)


def test_changeover(tmp_path, line, hear, fusion, blue_fusion, good_frames):
    shutil.copy(blue_fusion, tmp_path / "broken.edged")
    recipes = {"blue": blue_fusion, "broken": "broken.edged"}
    daemon = line({"source": good_frames, "loop": True, "fps": 50, "model": fusion, "recipes": recipes})
    (tmp_path / "broken.edged").write_bytes(blue_fusion.read_bytes()[:-5000])
    commands = [
        {"id": "1", "recipe": "blue"},
        {"id": 2, "recipe": "broken"},
        {"id": "3", "recipe": "../x"},
        {"id": "4"},
        b"{",
    ]
    for count, command in enumerate(commands, 1):
        hear.send("cap/command", command)
        replies = hear.wait("cap/reply", count)
    assert [(r["id"], r["ok"]) for r in replies] == [("1", True), (2, False), ("3", False), ("4", False), (None, False)]
    assert "broken.edged" in replies[1]["error"]

    hear.wait_condition("cap", "reject_run")  # red caps against the blue model
    verdicts = hear.on("cap/verdict")
    assert [v["part_id"] for v in verdicts] == [str(n % 8) for n in range(len(verdicts))]
    assert all(v["model"].startswith("blue@") == (v["recipe"] == "blue") and v["score"] is not None for v in verdicts)

    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert (
        wait_for(lambda: [v for v in hear.on("cap/verdict") if v["boot"] != verdicts[0]["boot"]])[0]["recipe"] == "blue"
    )

    assert "starts with blue" in edged("check", daemon.config, status=2).stdout
    del recipes["blue"], recipes["broken"]
    daemon.save()
    assert "blue is the running recipe" in edged("check", daemon.config, status=2).stdout
    daemon.stop()
    files = sorted((tmp_path / "state").iterdir())
    assert "blue is the running recipe" in edged("check", daemon.config, status=2).stdout
    assert sorted((tmp_path / "state").iterdir()) == files, (
        "a check by root must leave nothing that the service cannot open"
    )
    assert "blue is the running recipe" in edged("run", daemon.config, status=2).stderr


def test_a_disk_that_refuses_stops_no_inspection(tmp_path, line, hear, stacker):
    (tmp_path / "frames").mkdir()
    daemon = line({"source": "frames", "model": stacker})
    process = psutil.Process(daemon.process.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    write_series(tmp_path / "frames", 5, "chip")
    assert {v["verdict"] for v in hear.wait("cap/verdict", 5)} == {"fail"}
    hear.wait_condition("cap", "storage")
    wait_for(lambda: daemon.metric("edged_evidence_skipped_total") == 5)

    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    hear.wait_condition("cap", "storage", active=False)
    daemon.stop(signal.SIGKILL)
    write_series(tmp_path / "frames", 1, first=5)
    daemon.start()
    assert hear.wait("cap/verdict", 6)[5]["part_id"] == "5", "what was judged meanwhile was saved afterwards"


def test_a_state_dir_that_cannot_be_made(tmp_path, line, hear, stacker, good_frames):
    (tmp_path / "file").touch()
    line({"source": good_frames, "model": stacker}, state_dir="file/state")
    hear.wait("cap/verdict", 8)
    hear.wait_condition("cap", "storage")


def test_slow_http_clients_hold_up_nobody_and_a_stop_comes_before_reloads(line, stacker, good_frames):
    daemon = line({"source": good_frames, "model": stacker})
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port))).send(b"GET /hea")
        assert fetch(f"{daemon.url}/healthz")[0] == 200
        for _ in range(100):
            daemon.send(signal.SIGHUP)
            time.sleep(0.001)
        assert daemon.stop() == 0 and daemon.log.count("Reloaded") < 50


def test_a_reloaded_camera_is_not_ready_while_it_connects(line, hear, stacker, good_frames):
    daemon = line(station := {"source": good_frames, "model": stacker})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        station["source"] = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        daemon.save()
        daemon.send(signal.SIGHUP)
        assert hear.wait_condition("cap", "camera_lost")["detail"] == "source: connecting"
        wait_for(lambda: not hear.on("cap/state")[-1]["ready"])
