"""Runs a station for each kind of trigger, with a real broker and a PLC, while the faults come."""

import contextlib
import json
import logging
import os
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import CACHE, small_stacker, trained
from benchmarks.faults import plant
from benchmarks.faults.audit import Audit
from benchmarks.faults.injection import WITNESSED, Faults
from edged.pictures.writing import write_picture
from edged.storage.evidence import Evidence
from edged.storage.evidence_query import Query
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.processes import Daemon, edged, free_port, patched, score, wait_for

# A slow machine needs fewer files, or it is still judging them long after the last fault.
FILES, FAULTS = int(os.environ.get("FAULT_FILES", 100_000)), 200
FILES_A_SECOND, FURTHER_PARTS_A_SECOND = FILES // 450, 10
# The subscriber has a session that the broker saves at each change, as docs/mqtt.md advises.
KEEPING = ("max_queued_messages 0", "persistence true", "autosave_on_changes true", "autosave_interval 1")

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


def _models():
    """By recipe: of single caps, and of trays of two."""
    trays = CACHE / "small-trays"
    for seed in range(100, 160):
        write_picture(trays / ("stain" if seed >= 140 else "good") / f"{seed}.png", plant.tray_of(seed, seed >= 140))
    options = "--method", "stacker", "--size"
    caps = {"default": small_stacker(), "blue": trained("small-other", CACHE / "caps", *options, 96)}
    sizes = {"default": 64, "blue": 80}
    return caps, {name: trained(f"small-tray-{name}", trays, "--parts", 2, *options, sizes[name]) for name in sizes}


def _scores(folder, jpegs, models):
    for picture, jpeg in enumerate(jpegs):
        folder.mkdir(exist_ok=True)
        (folder / f"{picture:02}.jpg").write_bytes(jpeg)
    rows = {model.stem: score(model, folder) for model in models.values()}
    for own in rows.values():
        assert all(row["verdict"] == "fail" for picture, row in enumerate(own) if plant.is_defective(picture))
        assert len({row["score"] for row in own}) == plant.PICTURES
    return {name: [row["score"] for row in own] for name, own in rows.items()}


def _stations(models, tray_models, cameras, side_camera):
    def running(own):
        return {"model": own["default"], "recipes": {"blue": own["blue"]}}

    common = {**running(models), "deadline_ms": 500}
    live = {**common, "allow_repeats": True, "stall_s": 1.5, "window_ms": 100}
    stations = {trigger: {**live, "source": camera.address, "trigger": trigger} for trigger, camera in cameras.items()}
    stations["mqtt"]["views"] = {"side": {"source": side_camera.address, **running(models)}}
    stations["modbus"] |= {"shadow": models["blue"], "shadows": {"blue": models["default"]}}
    return {
        "files": {**common, "source": "files"},
        "pairs": {**common, "source": "tops", "views": {"side": {"source": "sides", **running(models)}}},
        "trays": {**common, "source": "trays", **running(tray_models)},
        **stations,
    }


def _inject(faults, count, luck):
    kinds = [kind for kind in vars(Faults) if not kind.startswith("_")]
    plan = []
    with ThreadPoolExecutor(2) as pool:
        while len(plan) < count:
            time.sleep(luck.uniform(0.5, 1.5))
            plan += luck.sample(kinds, 2)
            print(f"{time.strftime('%X')} {len(plan)} {plan[-2:]}", flush=True)
            first = pool.submit(getattr(faults, plan[-2]))
            time.sleep(luck.uniform(0, 0.3))
            pool.submit(getattr(faults, plan[-1])).result()
            first.result()
    return Counter(plan)


def run(work, files=FILES, count=FAULTS, seed=0):
    (models, tray_models), notes, stop, luck = _models(), [], threading.Event(), random.Random(seed)
    scores = _scores(work / "caps", plant.JPEGS, models) | _scores(work / "filled", plant.TRAYS, tray_models)
    (work / "line.toml.clock").write_text(f"{0:9}")
    os.mkfifo(work / "line.toml.witness")
    witness = os.fdopen(os.open(work / "line.toml.witness", os.O_RDWR))
    threading.Thread(target=lambda: notes.extend(map(json.loads, witness)), daemon=True).start()
    with contextlib.ExitStack() as stack:
        saved = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        broker = Mosquitto(work, "allow_anonymous true", f"persistence_location {saved}/", *KEEPING)
        stack.enter_context(broker.start())
        hear, port, belt = stack.enter_context(Subscriber(broker.port, session="audit")), free_port(), plant.Belt()
        feeds = {
            "files": plant.FolderFeed([work / "files"], files, FILES_A_SECOND),
            "pairs": plant.FolderFeed([work / "tops", work / "sides"], files // 15, FURTHER_PARTS_A_SECOND),
            "trays": plant.FolderFeed([work / "trays"], files // 15, FURTHER_PARTS_A_SECOND, plant.TRAYS),
            "mqtt": plant.MqttFeed(broker.port),
            "modbus": plant.PlcFeed(port),
        }
        cameras = {name: feeds[name].camera for name in ("mqtt", "modbus")}
        cameras |= {"camera": plant.each_frame_a_part(), "none": plant.each_frame_a_part(), "presence": belt.camera}
        settings = {
            "evidence": {"max_mb": 20_000},
            "mqtt": {"keepalive_s": 1},
            "modbus": {"listen": f"127.0.0.1:{port}"},
        }
        stations = _stations(models, tray_models, cameras, feeds["mqtt"].side_camera)
        daemon = Daemon(work, broker.port, stations, patched(WITNESSED), **settings)
        stack.enter_context(daemon).start()
        for feed in feeds.values():
            threading.Thread(target=feed.run, args=[stop], daemon=True).start()
        faults = Faults(daemon, broker, hear, [*cameras.values(), feeds["mqtt"].side_camera], feeds, luck)
        plan = _inject(faults, count, luck)
        wait_for(lambda: len(feeds["files"].parts) == files, 900)
        stop.set()
        _finish(daemon)

    audit = Audit([one for name in stations for one in hear.on(f"{name}/verdict")], notes, faults.excused_runs, scores)
    for name, feed in feeds.items():
        audit.check_parts(name, feed.parts, all_answered=isinstance(feed, plant.FolderFeed))
    audit.check_each_frame("camera", cameras["camera"].connections)
    audit.check_any_frame("camera")
    audit.check_any_frame("none")
    audit.check_belt("presence", belt)
    audit.check_outputs(feeds["modbus"].results, Evidence(work / "state/evidence").find_all(Query()))
    audit.check_totals(json.loads(edged("report", daemon.config, "--json").stdout)["stations"])
    judged = Counter(one["station"] for one in audit.verdicts.values() if one["score"] is not None)
    return {"files": files, "faults": plan, "judged": judged, "counts": audit.counts, "examples": audit.examples}


def _finish(daemon):
    """Until the folder is judged and the outbox is empty."""
    judged = None
    while judged != (judged := daemon.metric("edged_verdicts_total", station="files")):
        time.sleep(3)
    wait_for(lambda: daemon.metric("edged_outbox_messages") < 3, 120)
    assert daemon.stop() == 0 and "Traceback" not in daemon.log, daemon.log[-5000:]
    time.sleep(1)


def faults(_data):
    with tempfile.TemporaryDirectory() as name:
        return run(Path(name))
