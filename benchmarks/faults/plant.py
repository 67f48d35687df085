"""The world round the daemon: parts whose quality and product are known, and the cameras and PLC that see them."""

import contextlib
import itertools
import random
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import cv2
import numpy as np
from paho.mqtt import client as paho
from pymodbus.exceptions import ModbusException

from edged.adapters.modbus.handshake import Control, Status
from edged.pictures.writing import encode
from edged_export.demo.parts import make_tray
from tests.rig.parts import SIDE, cap
from tests.rig.plc import Plc

PICTURES = 23
FRAME_S = 0.05
# A triggered part is in view for this long before its trigger, and after it.
LEAD_S, IN_VIEW_S = 0.1, 0.25
BELT_PARTS, BELT_STEP = 4, 12


def is_defective(picture):
    return picture % 4 == 1


def pixels_of(picture):
    return cap(picture, "stain" if is_defective(picture) else None)


def tray_of(seed, spoilt):
    caps = [cap(2 * seed + pocket, "stain" if spoilt and pocket == seed % 2 else None, side=96) for pocket in (0, 1)]
    return make_tray(np.random.default_rng(seed), caps, columns=2)


JPEGS = [encode(pixels_of(picture), ".jpg") for picture in range(PICTURES)]
TRAYS = [encode(tray_of(picture, is_defective(picture)), ".jpg") for picture in range(PICTURES)]


class Truth(NamedTuple):
    picture: int
    recipe: str


class Camera:
    """MJPEG over HTTP, which has no timestamps to help the daemon. `look` gives the JPEG of what is in view."""

    def __init__(self, look):
        self.look, self.fault, self.connections = look, None, 0
        camera = self

        class Stream(BaseHTTPRequestHandler):
            def do_GET(self):
                camera.connections += 1
                self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with contextlib.suppress(OSError):
                    self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n")
                    while jpeg := camera.frame():
                        self.wfile.write(b"--f\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg))
                        time.sleep(FRAME_S)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Stream)
        self.address = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def frame(self):
        jpeg = self.look()
        if self.fault == "cut":
            return jpeg[: len(jpeg) * 3 // 10]
        if self.fault == "reshaped":
            return encode(cv2.resize(cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1), (2 * SIDE, SIDE)), ".jpg")
        return jpeg


class Feed:
    """Brings one station its parts, on a thread of its own. It stands still during a changeover."""

    def __init__(self, seed):
        self.parts, self.recipe, self.standing_still = {}, "default", threading.Lock()
        self.picture, self._luck = 0, random.Random(seed)

    def run(self, stop):
        while not stop.is_set():
            with self.standing_still:
                self.bring()
            time.sleep(0.001)

    def next_part(self):
        """Never with its neighbour's picture, so that a verdict on that one shows."""
        self.picture = (self.picture + self._luck.randrange(1, PICTURES)) % PICTURES
        self.parts[part_id := str(len(self.parts) + 1)] = Truth(self.picture, self.recipe)
        return part_id


class FolderFeed(Feed):
    def __init__(self, folders, count, rate, jpegs=JPEGS):
        """Each of `folders`, which are a station's views, gets the same picture of a part."""
        super().__init__(1)
        self._folders, self.count, self._rate, self._jpegs = folders, count, rate, jpegs
        for folder in folders:
            folder.mkdir()

    def bring(self):
        for _ in range(min(self._rate // 10, self.count - len(self.parts))):
            part_id = self.next_part()
            for folder in self._folders:
                (folder / ".partial").write_bytes(self._jpegs[self.picture])
                (folder / ".partial").rename(folder / f"{part_id}.jpg")
        time.sleep(0.1)


class MqttFeed(Feed):
    def __init__(self, port):
        super().__init__(2)
        self.camera, self.side_camera = (Camera(lambda: JPEGS[self.picture]) for _ in range(2))
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(0.05, 0.05)
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()

    def bring(self):
        part_id = self.next_part()
        time.sleep(LEAD_S)
        # With QoS 0 this client keeps no trigger for later, as docs/mqtt.md asks.
        self._client.publish("edged/t/mqtt/trigger", f'{{"part_id": {part_id}}}')
        time.sleep(IN_VIEW_S)


class PlcFeed(Feed):
    """The belt moves on after IN_VIEW_S, whatever the handshake is doing."""

    def __init__(self, port):
        super().__init__(3)
        self.results, self._port, self._plc = {}, port, None
        self.camera = Camera(lambda: JPEGS[self.picture])

    def bring(self):
        try:
            self._plc = plc = self._plc or Plc(self._port)
            plc.control = Control(0)
            if Status.RESULT_VALID in plc.scan():
                outcome = plc.status & (Status.PASS | Status.FAIL | Status.NOT_INSPECTED)
                self.results[str(plc.result_part)] = outcome.name.lower()
                plc.control = Control.RESULT_ACK
                plc.scan()
            elif Status.READY in plc.status:
                self._trigger(plc)
        except ModbusException, OSError, AssertionError, AttributeError:
            self._plc = None
            time.sleep(0.1)

    def _trigger(self, plc):
        plc.part, plc.control = int(self.next_part()), Control.TRIGGER
        time.sleep(LEAD_S)
        gone = threading.Timer(IN_VIEW_S, lambda: setattr(self, "picture", (self.picture + 1) % PICTURES))
        gone.start()
        try:
            plc.scan()
        finally:
            gone.join()


def each_frame_a_part():
    connection = threading.local()  # a paused process keeps its connection, and must take no pictures from the next
    return Camera(lambda: next(connection.__dict__.setdefault("pictures", itertools.cycle(JPEGS))))


class Belt:
    """Parts go by at a steady speed, so the time of a verdict's frame says which part it is of."""

    def __init__(self):
        gap = np.random.default_rng(0).normal(48, 2, (SIDE, SIDE + 48, 3)).astype(np.uint8)
        belt = np.hstack([one for picture in range(BELT_PARTS + 1) for one in (pixels_of(picture % BELT_PARTS), gap)])
        steps = (2 * SIDE + 48) // BELT_STEP
        frames = [encode(belt[:, step * BELT_STEP :][:, :SIDE], ".jpg") for step in range(BELT_PARTS * steps)]
        self.period, self._began = steps * FRAME_S, time.time()
        self.camera = Camera(lambda: frames[int((time.time() - self._began) / FRAME_S) % len(frames)])

    def part_at(self, moment):
        """The daemon's clock is stepped by whole hours."""
        return round(((moment - self._began + 1800) % 3600 - 1800) / self.period)
