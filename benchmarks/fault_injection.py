"""100,000 parts through at least 100 faults, with a real broker and a real GStreamer camera.

Two stations run. `files` judges a folder, in which every tenth file is defective. `cap` is triggered
over MQTT and its camera shows only defective parts, so any `pass` from it is a wrong one.
"""

import contextlib
import itertools
import json
import os
import random
import resource
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from benchmarks.common import small_stacker
from tests.rig.cameras import capture_processes, replay_pipeline
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.parts import write_series
from tests.rig.processes import Daemon, patched, score, wait_for

FILES, FAULTS, TRIGGER_PERIOD_S = 100_000, 105, 0.05
# The real daemon, with two additions. SIGUSR1 steps the wall clock that it sees, and each accepted
# trigger and each verdict is noted in a pipe, which no fault touches, to check the broker's record against.
WITNESSED = """
import itertools, json, os, signal, sys, time
from edged.outputs.outbox import Outbox
witness, offset, real, commit = os.open(sys.argv[-1] + ".witness", os.O_WRONLY), [0], time.time, Outbox.commit
steps = itertools.cycle([-3600, 400 * 86400, 0])
time.time = lambda: real() + offset[0]
signal.signal(signal.SIGUSR1, lambda *_: offset.__setitem__(0, next(steps)))
def witnessed(self, messages=(), facts=None):
    added = commit(self, messages, facts)
    notes = [["accepted", v[0]] for fact, v in (facts or {}).items() if fact.kind == "open" and v]
    notes += [["made", json.loads(m.payload)] for m in added if m.topic.endswith("/verdict")]
    for kind, what in notes:
        brief = what if kind == "accepted" else [what[key] for key in ("station", "boot", "seq")]
        os.write(witness, json.dumps([kind, brief]).encode() + b"\\n")
    return added
Outbox.commit = witnessed
"""


class Faults:
    """Each method is one fault, and ends it again."""

    def __init__(self, daemon, broker):
        self.daemon, self.broker = daemon, broker

    def broker_killed(self):
        self.broker.stop(signal.SIGKILL)
        time.sleep(0.5)
        self.broker.start()

    def broker_silent(self):
        self.broker.send(signal.SIGSTOP)
        time.sleep(2.5)
        self.broker.send(signal.SIGCONT)

    def daemon_killed(self):
        self.daemon.stop(signal.SIGKILL)
        self.daemon.start()

    def camera_stalled(self):
        wait_for(lambda: capture_processes(self.daemon))[0].suspend()
        time.sleep(1)

    def camera_cut(self):
        wait_for(lambda: [child for one in capture_processes(self.daemon) for child in one.children()])[0].kill()

    def disk_full(self):
        """Every write fails, by a file-size limit of 0."""
        process = psutil.Process(self.daemon.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        time.sleep(1.5)
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: not self.daemon.metric("edged_condition", condition="storage"))

    def clock_stepped(self):
        self.daemon.send(signal.SIGUSR1)


def _pictures(work, model):
    """The folder, and the verdict that each of its files must get."""
    write_series(write_series(work / "kinds", 9), 1, "chip", first=9)
    truth = [row["verdict"] for row in score(model, work / "kinds")]
    (work / "files").mkdir()
    for index in range(FILES):
        (work / f"files/{index:06}.png").symlink_to(work / f"kinds/{index % 10}.png")
    assert {row["verdict"] for row in score(model, write_series(work / "bad", 8, "stain"))} == {"fail"}
    return truth


def faults(_data):
    model, luck = small_stacker(), random.Random(0)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        work = Path(name)
        truth, notes, stop = _pictures(work, model), [], threading.Event()
        os.mkfifo(work / "line.toml.witness")
        witness = os.fdopen(os.open(work / "line.toml.witness", os.O_RDWR))
        threading.Thread(target=lambda: notes.extend(map(json.loads, witness)), daemon=True).start()
        camera = {
            "source": f"gst:{replay_pipeline(work / 'bad')}",
            "trigger": "mqtt",
            "stall_s": 0.5,
            "deadline_ms": 300,
        }
        stations = {"files": {"source": "files", "model": model, "fps": 450}, "cap": {**camera, "model": model}}
        # The subscriber has a session that the broker saves at each change, as docs/mqtt.md advises.
        keeping = [
            "persistence true",
            f"persistence_location {work}/",
            "autosave_on_changes true",
            "autosave_interval 1",
        ]
        broker = stack.enter_context(Mosquitto(work, "allow_anonymous true", "max_queued_messages 0", *keeping).start())
        hear = stack.enter_context(Subscriber(broker.port, session="audit"))
        daemon = stack.enter_context(
            Daemon(work, broker.port, stations, patched(WITNESSED), mqtt={"keepalive_s": 1}).start()
        )
        threading.Thread(target=_trigger, args=[hear, stop], daemon=True).start()

        kinds = [kind for kind in vars(Faults) if not kind.startswith("_")]
        plan = luck.sample(kinds * (FAULTS // len(kinds)), FAULTS)
        for kind in plan:
            time.sleep(luck.uniform(0.3, 1.5))
            getattr(Faults(daemon, broker), kind)()
        wait_for(lambda: _judged_files(work) == FILES, 900)
        stop.set()
        time.sleep(2)
        wait_for(lambda: daemon.metric("edged_outbox_messages") == 0, 120)
        time.sleep(1)
        return {"faults": Counter(plan), **_audit(hear.on("files/verdict") + hear.on("cap/verdict"), notes, truth)}


def _trigger(hear, stop):
    for number in itertools.count():
        if stop.wait(TRIGGER_PERIOD_S):
            return
        hear.send("cap/trigger", {"part_id": f"t{number}"})


def _judged_files(work):
    time.sleep(1)
    with contextlib.closing(sqlite3.connect(work / "state/outbox.db")) as database:
        return database.execute("SELECT count(*) FROM facts WHERE kind = 'file'").fetchone()[0]


def _audit(messages, notes, truth):
    verdicts = {(one["station"], one["boot"], one["seq"]): one for one in messages}
    made = {tuple(what) for kind, what in notes if kind == "made"}
    answers = defaultdict(list)
    for one in verdicts.values():
        answers[one["station"], one["part_id"]].append(one["verdict"])
    accepted = {what for kind, what in notes if kind == "accepted"}
    parts = [("files", f"{index:06}") for index in range(FILES)] + [("cap", part_id) for part_id in accepted]
    return {
        "files": FILES,
        "triggers": len(accepted),
        "verdicts_lost": len(made - verdicts.keys()),
        "unanswered": sum(not answers[part] for part in parts),
        "answered_twice": sum(len(given) > 1 for given in answers.values()),
        "wrong_passes": sum(
            "pass" in given and (station == "cap" or truth[int(part) % 10] != "pass")
            for (station, part), given in answers.items()
        ),
        "not_inspected": sum(one["verdict"] == "not_inspected" for one in verdicts.values()),
        "replayed": sum(one["replayed"] for one in verdicts.values()),
        "duplicate_messages": len(messages) - len(verdicts),
    }
