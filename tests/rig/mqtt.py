import getpass
import json
import os
import shutil
import socket
import threading

from paho.mqtt import client as paho

from tests.rig.processes import Program, free_port, is_listening, wait_for


class Mosquitto(Program):
    def __init__(self, folder, *settings):
        self.folder, self.port = folder, free_port()
        lines = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}", "set_tcp_nodelay true"]
        (folder / "mosquitto.conf").write_text("\n".join([*lines, *(settings or ["allow_anonymous true"]), ""]))

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.launch([program, "-c", self.folder / "mosquitto.conf"], self.folder / "mosquitto.log")
        wait_for(lambda: is_listening(self.port))
        return self


class Subscriber:
    """Hears everything under `edged/`, and comes back by itself after the broker does."""

    def __init__(self, port, prepare=None, session=None):
        self.messages = []
        self._subscribed = threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, session or "", clean_session=not session)
        self.client.on_connect = self._on_connect
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_message = lambda _c, _d, message: self.messages.append((message.topic, message.payload))
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.max_inflight_messages = 0
        if prepare:
            prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert self._subscribed.wait(10)

    def _on_connect(self, client, *_):
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe("edged/#", 1)

    def on(self, topic):
        """The payloads so far on a topic under `edged/t/`."""
        payloads = [payload for name, payload in list(self.messages) if name == f"edged/t/{topic}"]
        return [payload.decode() if topic == "status" else json.loads(payload) for payload in payloads]

    def wait(self, topic, count=1, seconds=30):
        wait_for(lambda: sum(name == f"edged/t/{topic}" for name, _ in list(self.messages)) >= count, seconds)
        return self.on(topic)

    def wait_condition(self, station, name, active=True, seconds=20):
        def latest():
            return [one for one in self.on(f"{station}/alarm/{name}")[-1:] if one["active"] == active]

        return wait_for(latest, seconds)[0]

    def send(self, topic, payload, retain=False):
        data = payload if isinstance(payload, bytes) else json.dumps(payload)
        return self.client.publish(f"edged/t/{topic}", data, qos=1, retain=retain)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
