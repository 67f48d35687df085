import signal
import time
from datetime import datetime

from tests.rig.cameras import SNOW, capture_processes, replay_pipeline
from tests.rig.processes import wait_for


def triggered(frames, model, **keys):
    return {"source": f"gst:{replay_pipeline(frames)}", "model": model, "trigger": "mqtt", **keys}


def captured_at(verdict):
    return datetime.fromisoformat(verdict["captured_at"]).timestamp()


def test_each_trigger_gets_a_frame_from_after_its_delay(line, hear, stacker, good_frames):
    line(triggered(good_frames, stacker, delay_ms=100))
    for count, part_id in enumerate(["A17", "../x", "<script>", "=1+1", 5], 1):
        sent = time.time()
        hear.send("cap/trigger", {"part_id": part_id})
        verdict = hear.wait("cap/verdict", count)[-1]
        assert verdict["part_id"] == str(part_id) and verdict["score"] is not None
        assert captured_at(verdict) >= sent + 0.099


def test_frames_buffered_before_the_trigger_are_not_used(line, hear, stacker):
    """The queue holds half a second, so the part's own frame cannot arrive sooner than that."""
    source = f"gst:{SNOW} ! queue min-threshold-time=500000000"
    line({"source": source, "model": stacker, "trigger": "mqtt", "deadline_ms": 2000})
    hear.send("cap/trigger", {"part_id": "A"})
    (verdict,) = hear.wait("cap/verdict")
    assert verdict["latency_ms"] > 400 and not (verdict["reason"] or "").startswith("no frame")


def test_a_burst_of_500_gets_500_verdicts_and_no_frame_twice(line, hear, stacker, good_frames):
    line(triggered(good_frames, stacker))
    for number in range(500):
        hear.send("cap/trigger", {"part_id": f"p{number}"})
    verdicts = hear.wait("cap/verdict", 500)
    assert sorted(v["part_id"] for v in verdicts) == sorted(f"p{number}" for number in range(500))
    assert [v["seq"] for v in verdicts] == list(range(1, 501))
    frames = [v["captured_at"] for v in verdicts if v["score"] is not None]
    assert 0 < len(frames) == len(set(frames)) < 500


def test_malformed_retained_and_repeated_triggers_are_counted(line, hear, stacker, good_frames):
    hear.send("cap/trigger", {"part_id": "old"}, retain=True).wait_for_publish()
    daemon = line(triggered(good_frames, stacker))
    for payload in (b"\xff", b"[]", {}, {"part_id": None}, {"part_id": "x" * 5000}, {"part_id": "A"}, {"part_id": "A"}):
        hear.send("cap/trigger", payload)
    hear.send("nobody/trigger", {"part_id": "B"})
    hear.send("cap/trigger", {"part_id": "last"})
    assert sorted(v["part_id"] for v in hear.wait("cap/verdict", 2)) == ["A", "last"]
    counts = {
        name: daemon.metric("edged_triggers_total", outcome=name)
        for name in ("accepted", "malformed", "retained", "repeated")
    }
    assert counts == {"accepted": 2, "malformed": 5, "retained": 1, "repeated": 1}


def test_a_dead_camera_answers_at_the_deadline(line, hear, stacker, good_frames):
    daemon = line(triggered(good_frames, stacker, deadline_ms=300))
    capture_processes(daemon)[0].suspend()
    hear.send("cap/trigger", {"part_id": "A"})
    (verdict,) = hear.wait("cap/alarm")
    assert (
        verdict["verdict"] == "not_inspected"
        and verdict["reason"].startswith("no frame")
        and verdict["latency_ms"] > 290
    )
    assert daemon.stop() == 0


def test_an_accepted_trigger_is_answered_once_across_a_kill_or_a_stop(line, hear, stacker, good_frames):
    daemon = line(triggered(good_frames, stacker, delay_ms=20_000, deadline_ms=30_000))
    for part_id, ending in (("killed", signal.SIGKILL), ("stopped", signal.SIGTERM)):
        hear.send("cap/trigger", {"part_id": part_id})
        wait_for(lambda: daemon.metric("edged_triggers_total", outcome="accepted") == 1)
        daemon.stop(ending)
        daemon.start()
        wait_for(lambda: daemon.metric("edged_outbox_messages") == 0)
    hear.wait("cap/verdict", 2)
    answers = [(v["part_id"], v["reason"], v["replayed"]) for v in hear.on("cap/verdict")]
    assert answers == [("killed", "daemon restarted", True), ("stopped", "daemon stopping", False)]


def test_the_limits_on_messages_and_on_waiting_triggers(line, hear, stacker, good_frames):
    station = {"source": good_frames, "loop": True, "fps": 0.01, "model": stacker, "trigger": "mqtt"}
    daemon = line({**station, "deadline_ms": 600_000, "delay_ms": 500_000})
    hear.send("cap/command", bytes(100_000_000))
    hear.send("cap/command", {"id": "1", "recipe": "x" * 5000})
    assert "the limit is 4,096" in hear.wait("cap/reply")[0]["error"]

    def overloaded():
        return [int(v["part_id"]) for v in hear.on("cap/verdict") if v["reason"] == "deadline missed: overloaded"]

    sent = 0
    while not overloaded():
        assert sent < 20_000
        for number in range(sent, sent + 50):
            hear.send("cap/trigger", {"part_id": number})
        sent += 50
        wait_for(lambda sent=sent: daemon.metric("edged_triggers_total", outcome="accepted") == sent)
    # On a busy machine some triggers are read too late to get a frame. They are answered at once, and do not wait.
    answered = {int(verdict["part_id"]) for verdict in hear.on("cap/verdict")}
    assert len(set(range(overloaded()[0])) - answered) == 2000 and daemon.peak_mb() < 300
