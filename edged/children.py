"""The daemon's child processes. What may hang or crash runs in one, because a process can be killed."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading


def start_child(module: str, *descriptors: int) -> subprocess.Popen[bytes]:
    """Runs a module of this package, with the descriptors' numbers as its arguments."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, descriptors)],
        pass_fds=descriptors,
        start_new_session=True,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        # Camera libraries print addresses with their passwords.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def kill_child(process: subprocess.Popen[bytes]) -> None:
    """With whatever it has started itself."""
    os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # a process stuck in a driver dies later
        process.wait(1)


def die_with_daemon(connection: int) -> None:
    """Call it in the child, with its socket to the daemon."""

    def wait() -> None:
        hang_up = select.poll()
        hang_up.register(connection, select.POLLRDHUP)
        hang_up.poll()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
