import signal
import socket
import subprocess

import pytest

from edged.tls import client_context
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.parts import write_series
from tests.rig.processes import Daemon, edged, wait_for
from tests.rig.strict_broker import StrictBroker


def test_verdicts_survive_an_outage_and_a_kill(tmp_path, line, hear, broker, stacker):
    (tmp_path / "frames").mkdir()
    daemon = line({"source": "frames", "model": stacker})
    broker.stop()
    wait_for(lambda: daemon.metric("edged_mqtt_connected") == 0)
    write_series(tmp_path / "frames", 50, "chip")
    wait_for(lambda: daemon.metric("edged_outbox_messages") == 100)
    daemon.stop(signal.SIGKILL)
    write_series(tmp_path / "frames", 1, first=50)
    broker.start()
    daemon.start()

    live, *replayed = hear.wait("cap/verdict", 51)
    assert (live["part_id"], live["replayed"]) == ("50", False)
    assert [(v["seq"], v["replayed"]) for v in replayed] == [(seq, True) for seq in range(1, 51)]
    assert {v["part_id"] for v in replayed} == set(map(str, range(50)))
    assert all(v["boot"] != live["boot"] and v["captured_at"] < live["captured_at"] for v in replayed)
    assert len(hear.wait("cap/alarm", 50)) >= 50
    wait_for(lambda: daemon.metric("edged_outbox_messages") == 0)


def test_a_silent_broker_is_left_and_subscribed_to_again(tmp_path, line, hear, broker, stacker):
    (tmp_path / "frames").mkdir()
    daemon = line({"source": "frames", "model": stacker}, mqtt={"keepalive_s": 1})
    broker.send(signal.SIGSTOP)
    write_series(tmp_path / "frames", 40)
    wait_for(lambda: daemon.metric("edged_mqtt_connected") == 0)
    broker.stop(signal.SIGKILL)
    with socket.create_server(("127.0.0.1", broker.port)) as dropping:
        while b"edged-t" not in (attempt := dropping.accept()[0]).recv(999):  # or it was the subscriber
            attempt.close()
        attempt.close()
    broker.start()
    assert {(v["replayed"]) for v in hear.wait("cap/verdict", 40)} == {True}
    hear.send("cap/command", {"id": "7", "recipe": "default"})
    assert hear.wait("cap/reply") == [{"id": "7", "ok": True}]


def test_what_an_earlier_pc_raised_is_cleared_unless_it_holds(tmp_path, line, hear, stacker, good_frames):
    for topic in ("cap/alarm/drift", "gone/alarm/drift", "cap/alarm/storage"):
        hear.send(topic, {"active": True}, retain=True).wait_for_publish()
    (tmp_path / "file").touch()
    daemon = line({"source": good_frames, "model": stacker}, state_dir="file")
    hear.wait_condition("cap", "drift", active=False)
    hear.wait_condition("gone", "drift", active=False)
    wait_for(lambda: hear.on("cap/alarm/storage")[-1].get("detail"))
    assert "file is not a folder" in edged("check", daemon.config, status=2).stdout


def test_stray_triggers_hold_up_no_command(line, hear, stacker, good_frames):
    line({"source": good_frames, "model": stacker})
    for number in range(900):
        hear.send("gone/trigger", {"part_id": number})
    hear.send("cap/command", {"id": "7", "recipe": "default"})
    assert hear.wait("cap/reply") == [{"id": "7", "ok": True}]


def test_the_daemon_starts_and_inspects_with_no_broker(tmp_path, broker, stacker):
    broker.stop()
    station = {"source": write_series(tmp_path / "frames", 3), "model": stacker}
    with Daemon(tmp_path, broker.port, {"cap": station}).start() as daemon:
        wait_for(lambda: daemon.metric("edged_verdicts_total") == 3)
        assert "FAILED  mqtt" in edged("check", daemon.config, status=1).stdout
        assert "another edged is using" in edged("run", daemon.config, status=1).stderr
        assert daemon.stop() == 0


@pytest.fixture
def guarded_broker(tmp_path):
    """TLS, a password, and an ACL that forgets the alarm topic."""
    new_key = "req -x509 -newkey rsa:2048 -nodes"
    authority = f"{new_key} -subj /CN=plant -keyout ca-key.pem -out ca.pem"
    server = f"{new_key} -subj /CN=t -addext subjectAltName=IP:127.0.0.1 -CA ca.pem -CAkey ca-key.pem"
    for command in (authority, f"{server} -keyout key.pem -out server.pem"):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", "users", "line", "s3cret word"], cwd=tmp_path, check=True)
    topics = ("status", "cap/verdict", "cap/state", "cap/alarm/+", "+/trigger", "+/command")
    (tmp_path / "acl").write_text("user line\n" + "".join(f"topic edged/t/{topic}\n" for topic in topics))
    files = {"certfile": "server.pem", "keyfile": "key.pem", "password_file": "users", "acl_file": "acl"}
    with Mosquitto(tmp_path, *(f"{key} {tmp_path / name}" for key, name in files.items())).start() as broker:
        yield broker


def test_tls_password_and_a_refusing_acl(tmp_path, guarded_broker, stacker):
    def log_in(client):
        client.tls_set_context(client_context(tmp_path / "ca.pem"))
        client.username_pw_set("line", "s3cret word")

    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfs3cret word\r\n")
    mqtt = {"tls": True, "ca_file": "ca.pem", "username": "line", "password_file": "password"}
    station = {"source": write_series(tmp_path / "frames", 1, "chip"), "model": stacker}
    with (
        Subscriber(guarded_broker.port, log_in) as hear,
        Daemon(tmp_path, guarded_broker.port, {"cap": station}, mqtt=mqtt) as daemon,
    ):
        assert "over TLS" in edged("check", daemon.config).stdout
        daemon.start()
        assert hear.wait("cap/verdict")[0]["verdict"] == "fail"
        assert "edged/t/cap/alarm" in hear.wait_condition("cap", "mqtt_refused")["detail"]
        assert daemon.metric("edged_outbox_messages") == 1, "a refused message is kept"
        assert "s3cret" not in daemon.log
        (tmp_path / "password").write_text("wrong")
        assert "Not authorized" in edged("check", daemon.config, status=1).stdout


@pytest.mark.parametrize(
    ("rights", "complaint"),
    [("write edged/t/#", "withholds triggers"), ("read edged/t/+/trigger", "cannot be tested")],
)
def test_triggers_that_the_acl_may_withhold_are_found_out(tmp_path, stacker, good_frames, rights, complaint):
    writes = "".join(
        f"topic write edged/t/{topic}\n" for topic in ("status", "cap/verdict", "cap/state", "cap/alarm/#")
    )
    (tmp_path / "acl").write_text(f"user line\n{writes}topic {rights}\nuser plc\ntopic edged/#\n")
    station = {"source": good_frames, "loop": True, "trigger": "mqtt", "model": stacker}
    with (
        Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {tmp_path}/acl").start() as broker,
        Subscriber(broker.port, lambda client: client.username_pw_set("plc")) as hear,
        Daemon(tmp_path, broker.port, {"cap": station}, mqtt={"username": "line"}).start() as daemon,
    ):
        assert complaint in edged("check", daemon.config, status=1).stdout
        assert complaint in hear.wait_condition("cap", "mqtt_refused")["detail"]
        if rights.startswith("read"):
            hear.send("cap/trigger", {"part_id": 1})
            hear.wait_condition("cap", "mqtt_refused", active=False)


def test_a_second_daemon_with_the_same_line_is_named(tmp_path, line, hear, broker, stacker, good_frames):
    station = {"source": good_frames, "model": stacker}
    first = line(station)
    (tmp_path / "second").mkdir()
    with Daemon(tmp_path / "second", broker.port, {"cap": station}).start():
        wait_for(lambda: 'another edged probably has line = "t"' in first.log)


def test_a_strict_broker_gets_no_more_than_its_receive_maximum_and_is_asked_by_name(tmp_path, stacker):
    """It hangs up like HiveMQ, and gives retained messages like AWS IoT."""
    stations = {
        f"s{number}": {"source": write_series(tmp_path / "frames", 3), "model": stacker} for number in range(12)
    }
    with (
        StrictBroker({"edged/t/s0/alarm/drift": b'{"active": true}'}) as broker,
        Daemon(tmp_path, broker.port, stations).start(),
    ):
        wait_for(lambda: sum(topic.endswith("/verdict") for topic in broker.published) == 36)
        wait_for(lambda: "edged/t/s0/alarm/drift" in broker.published)
        assert broker.connections == 1 and broker.most_in_flight == StrictBroker.RECEIVE_MAXIMUM
