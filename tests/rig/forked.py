"""Runs a training command in a copy of a process that has the libraries loaded. That saves seconds each time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from edged.cli import main

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["edged_export.training", "edged_export.fusion.train", "edged_export.stacker.train", "torch._dynamo"]
)


def run_forked(arguments):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _forks.Process(target=_run, args=(arguments, outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in outputs))


def _run(arguments, outputs):
    # One core for each test process: the other has its own work, and may have a daemon that must not wait.
    cores, number = sorted(os.sched_getaffinity(0)), int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    os.sched_setaffinity(0, {cores[number % len(cores)]})
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["edged", *arguments]
    main()
