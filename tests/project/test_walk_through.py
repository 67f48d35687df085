"""The walk-through's commands, as they are printed. A video stands in for the camera, and the rig for the PLC."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np

from edged.adapters.modbus.handshake import Status
from tests.rig.cameras import write_video
from tests.rig.parts import cap, write_series
from tests.rig.plc import Plc
from tests.rig.processes import Daemon, fetch, free_port, wait_for

PAGE = (Path(__file__).parents[2] / "docs/walk-through.md").read_text()
SIDE = 96


def belt_video(path, parts):
    gap = np.random.default_rng(0).normal(48, 2, (SIDE, SIDE + 24, 3)).astype(np.uint8)
    belt = np.hstack([gap, *(piece for part in parts for piece in (part, gap))])
    return write_video(path, [belt[:, left : left + SIDE] for left in range(0, belt.shape[1] - SIDE, 4)])


def test_from_a_camera_to_sign_off(tmp_path, broker):
    blocks = iter(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    plc_port, frames = free_port(), write_series(tmp_path / "frames", 4, "stain", first=300, side=SIDE)
    daemon = Daemon(tmp_path, broker.port, {})
    daemon.env = {
        "EDGED_MQTT__PORT": str(broker.port),
        "EDGED_HTTP__LISTEN": f"127.0.0.1:{daemon.port}",
        "EDGED_MODBUS__LISTEN": f"127.0.0.1:{plc_port}",
        "EDGED_STATIONS__CAP__SOURCE": str(frames),
        "EDGED_STATIONS__CAP__LOOP": "true",
    }

    def run_next(camera=""):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = {**os.environ, **daemon.env, "CAMERA": str(camera), "PATH": path}
        result = subprocess.run(["sh", "-ec", next(blocks)], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    good = belt_video(tmp_path / "good.avi", [cap(seed, side=SIDE) for seed in range(120)])
    stained = belt_video(tmp_path / "stained.avi", [cap(seed, "stain", side=SIDE) for seed in range(200, 205)])
    assert [len(run_next(camera).splitlines()) for camera in (good, good, stained)] == [3, 120, 5]
    assert "Taught 5 defects" in run_next()
    run_next()
    assert "Wrote cap-1.edged" in run_next()

    daemon.config.write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    run_next()
    assert next(blocks) == "edged run line.toml\n"
    with daemon.start():
        plc = Plc(plc_port)
        wait_for(lambda: plc.inspect(1)[1] == Status.FAIL)
        (record,) = wait_for(lambda: json.loads(fetch(f"{daemon.url}/api/records?verdict=fail")[1]))
        assert fetch(f"{daemon.url}/api/records/{record['id']}/label", {"label": "defective", "kind": "oil"})[0] == 200
        urllib.request.urlretrieve(f"{daemon.url}/api/reviewed/cap/default.zip", tmp_path / "cap-default-marked.zip")
        assert re.search(r"Kinds, .*oil", run_next())

        run_next()
        daemon.reload()
        wait_for(lambda: plc.inspect(2) and daemon.metric("edged_shadow_parts_total", outcome="judged"))
        daemon.stop()
    assert "agreed" in run_next()
    assert (tmp_path / "cap-2.html").exists() and next(blocks, None) is None
