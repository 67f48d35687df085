"""The faults. Each public method is one, and ends it again."""

import contextlib
import os
import resource
import signal
import threading
import time

import psutil

from tests.rig.cameras import capture_processes
from tests.rig.processes import fetch

# The real daemon, with three additions. A file steps its wall clock, another slows its disk, and an adapter notes
# each verdict and accepted trigger in a pipe that no fault touches.
WITNESSED = """
import json, os, sys, time
from edged.adapters import adapter, table
from edged.stations.station import Station
from edged.storage.evidence_writer import EvidenceWriter
from edged.storage.journal_file import JournalFile

config, real, trigger = sys.argv[-1], time.time, Station.trigger
pipe, clock = os.open(config + ".witness", os.O_WRONLY), os.open(config + ".clock", os.O_RDONLY)
time.time = lambda: real() + 3600 * int(os.pread(clock, 9, 0))

def note(*what):
    os.write(pipe, json.dumps([os.getpid(), *what]).encode() + b"\\n")

def slowed(call):
    return lambda *arguments: (time.sleep(0.7 * os.path.exists(config + ".slow")), call(*arguments))[1]

def timed(commit):
    def call(*arguments):
        commits[:] = time.monotonic(), commits[1]
        try:
            return commit(*arguments)
        finally:
            commits[:] = None, time.monotonic() - commits[0]
    return call

def noted_trigger(self, part_id, **options):
    accepted = trigger(self, part_id, **options)
    accepted.add_done_callback(lambda _: note("accepted", self.name, part_id))
    return accepted

class Witness(adapter.Adapter):
    def on_verdict(self, verdict, entry, cursors):
        counter = self.line.metrics.verdicts.labels(verdict.station, verdict.finding.verdict)._value.get()
        note("told", verdict.station, verdict.boot, verdict.seq, verdict.finding.verdict, counter)
        began, last_took = commits
        note("disk", "slow" if max(last_took, time.monotonic() - began if began else 0) > 0.02 else "quick")

    def on_state(self, state):
        if "records_lost" in state.conditions:
            note("loss reported")

JournalFile.commit, EvidenceWriter.add, os.fsync = map(slowed, (JournalFile.commit, EvidenceWriter.add, os.fsync))
JournalFile.commit, commits = timed(JournalFile.commit), [None, 0]
Station.trigger, table.ADAPTERS = noted_trigger, (table.ADAPTERS[0], Witness, *table.ADAPTERS[1:])
"""


class Faults:
    def __init__(self, daemon, broker, hear, cameras, feeds, luck):
        self.excused_runs = {}
        """By process id: how each run ended that may repeat or lose verdicts."""
        self._daemon, self._broker, self._hear, self._cameras, self._feeds = daemon, broker, hear, cameras, feeds
        self._luck, self._bad_disk, self._commands = luck, threading.Event(), 0
        self._restarting, self._restarting_broker = threading.Lock(), threading.Lock()

    def daemon_paused(self):
        self._pause([self._process()])

    def worker_paused(self):
        self._pause(self._one_of(self._daemon.workers))

    def camera_process_paused(self):
        self._pause(self._one_of(lambda: capture_processes(self._daemon)))

    def everything_paused(self):
        with contextlib.suppress(psutil.Error):
            self._pause([(daemon := self._process()), *daemon.children()])

    def broker_paused(self):
        with self._restarting_broker:
            broker = psutil.Process(self._broker.process.pid)
        self._pause([broker])

    def daemon_killed(self):
        self._restart(None)

    def worker_killed(self):
        self._signal(self._one_of(self._daemon.workers), signal.SIGKILL)

    def camera_process_killed(self):
        self._signal(self._one_of(lambda: capture_processes(self._daemon)), signal.SIGKILL)

    def broker_killed(self):
        with self._restarting_broker:
            self._broker.stop(signal.SIGKILL)
            self._last()
            self._broker.start()

    def disk_slow(self):
        """Every write takes 0.7 s."""
        self._bad_disk.set()
        (flag := self._daemon.config.with_suffix(".toml.slow")).touch()
        self._last()
        flag.unlink()
        self._let_disk_recover()

    def disk_full(self):
        """Every write fails, by a file-size limit of 0."""
        self._bad_disk.set()
        with contextlib.suppress(psutil.Error):
            (process := self._process()).rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            self._last()
            process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        self._let_disk_recover()

    def journal_damaged(self):
        self._restart("outbox.db")

    def evidence_index_damaged(self):
        self._restart("evidence/index.db")

    def frames_cut(self):
        self._spoil_frames("cut")

    def frames_reshaped(self):
        self._spoil_frames("reshaped")

    def clock_stepped(self):
        with self._daemon.config.with_suffix(".toml.clock").open("r+") as clock:
            clock.write(f"{self._luck.choice([-1, 0, 400 * 24]):9}")

    def reloaded(self):
        with self._restarting:
            self._daemon.send(signal.SIGHUP)

    def changed_over(self):
        name = self._luck.choice(sorted(self._feeds))
        feed = self._feeds[name]
        with feed.standing_still:
            recipe = "blue" if feed.recipe == "default" else "default"
            while not self._ask_for(name, recipe):
                time.sleep(0.2)
            feed.recipe = recipe

    def _ask_for(self, station, recipe):
        self._commands += 1
        command = f'{{"id": {self._commands}, "recipe": "{recipe}"}}'
        self._hear.client.publish(f"edged/t/{station}/command", command)
        for _ in range(60):
            time.sleep(0.25)
            for reply in self._hear.on(f"{station}/reply"):
                if reply["id"] == self._commands:
                    return reply["ok"]
        return False

    def _process(self):
        with self._restarting:
            return psutil.Process(self._daemon.process.pid)

    def _one_of(self, find):
        with self._restarting:
            return self._luck.sample(found := find(), min(1, len(found)))

    def _last(self):
        time.sleep(self._luck.choice([0.1, 0.3, 0.6, 1.2, 2.5]))

    def _signal(self, processes, number):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    def _pause(self, processes):
        self._signal(processes, signal.SIGSTOP)
        self._last()
        self._signal(processes, signal.SIGCONT)

    def _let_disk_recover(self):
        time.sleep(1)
        while (answer := fetch(f"{self._daemon.url}/api/live"))[0] != 200 or '"storage"' in answer[1]:
            time.sleep(0.2)
        self._bad_disk.clear()

    def _spoil_frames(self, how):
        camera = self._luck.choice(self._cameras)
        camera.fault = how
        self._last()
        camera.fault = None

    def _restart(self, damaged):
        with self._restarting:
            if damaged or self._bad_disk.is_set():
                self.excused_runs[self._daemon.process.pid] = damaged or "killed during a disk fault"
            self._daemon.stop(self._luck.choice([signal.SIGKILL, signal.SIGTERM]) if damaged else signal.SIGKILL)
            if damaged:
                with (self._daemon.folder / "state" / damaged).open("r+b") as file:
                    size = os.fstat(file.fileno()).st_size
                    file.seek(
                        self._luck.choice([0, self._luck.randrange(size), 4096 * self._luck.randrange(size // 4096)])
                    )
                    file.write(bytes(100))
            self._daemon.start()
