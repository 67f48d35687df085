"""Aravis's fake GigE camera, which speaks the real protocol, read by our camera. Prints what happened, as JSON.

Run it in a network namespace of its own: GigE Vision finds cameras by broadcast.
"""

import ctypes
import json
import subprocess
import time

import psutil

from edged.config.schema import CameraConfig
from edged.config.source import Source
from edged.sources.camera import Camera
from tests.rig.processes import wait_for

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
ctypes.CDLL("libaravis-0.8.so.0").arv_gv_fake_camera_new(b"127.0.0.1", b"GV01")

shots, statuses = [], []
source = Source("aravis", "127.0.0.1 Width=1280 Height=1024")
camera = Camera(source, CameraConfig.model_construct(trigger="camera"), shots.append, statuses.append)
camera.start()
wait_for(lambda: len(shots) >= 25)
whole = sum(shot.frame is not None for shot in shots[:25])

(capture,) = psutil.Process().children()
capture.suspend()
time.sleep(3.6)  # the camera takes its control back after three seconds without a heartbeat
capture.resume()
wait_for(lambda: len(statuses) >= 3)
before = len(shots)
wait_for(lambda: len(shots) > before + 3)
print(json.dumps({"whole": whole, "statuses": statuses}))
