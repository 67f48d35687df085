import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.forked import run_forked

EDGED = [sys.executable, "-m", "edged"]


def patched(change):
    """The real command, after this Python code has run."""
    return [sys.executable, "-c", f"import edged\n{change}\nfrom edged.cli import main\nmain()"]


def edged(*arguments, status=0, afresh=False, **options):
    """Runs a command as a user would, and checks its exit status and that it shows no traceback.

    `train` and `evaluate` start with their libraries loaded and get one core, unless `afresh` or an option is given.
    """
    arguments = list(map(str, arguments))
    if arguments[0] in ("train", "evaluate") and not (afresh or options):
        result = run_forked(arguments)
    else:
        result = subprocess.run([*EDGED, *arguments], capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr and "nanobind" not in result.stderr, result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result


def score(model, *arguments):
    return [json.loads(row) for row in edged("score", model, *arguments, "--json").stdout.splitlines()]


def wait_for(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, f"gave up after {seconds} s"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def fetch(url, body=None, headers=None):
    """(status, text), with status 0 if nothing listens."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            return response.status, response.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def toml(keys):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f'"{key}" = {value(inner)}' for key, inner in item.items()) + "}"
        return json.dumps(item, default=str, ensure_ascii=False)

    return "".join(f"{key} = {value(item)}\n" for key, item in keys.items())


class Program:
    """A server that can be started again on the same port."""

    process = None

    def launch(self, command, log, **options):
        with log.open("a") as output:
            self.process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)

    def send(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        self.send(signal.SIGCONT)
        return self.process.wait(15)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop(signal.SIGKILL)


class Daemon(Program):
    """`edged run`, with this class playing systemd."""

    def __init__(self, folder, broker_port, stations, command=EDGED, env=None, **keys):
        self.folder, self.command, self.env = folder, command, env or {}
        self.config, self.port = folder / "line.toml", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.keys = {"line": "t", "stations": stations, **keys}
        self.keys["mqtt"] = {"port": broker_port, **keys.get("mqtt", {})}
        self.keys["http"] = {"listen": f"127.0.0.1:{self.port}", **keys.get("http", {})}
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind(f"\0edged-test-{self.port}")
        self._systemd.setblocking(False)
        self.save()

    def save(self):
        self.config.write_text(toml(self.keys))

    def start(self, wait=True):
        self.notifications()
        env = {
            **os.environ,
            "NOTIFY_SOCKET": f"@edged-test-{self.port}",
            "RUNTIME_DIRECTORY": str(self.folder),
            **self.env,
        }
        self.launch([*self.command, "run", self.config], self.folder / "daemon.log", env=env)
        if wait:
            wait_for(lambda: "READY=1" in self.notifications() or self.process.poll() is not None, 60)
            assert self.process.poll() is None, self.log
        return self

    def reload(self):
        def reloads():
            return self.metric("edged_reloads_total") or 0

        before = reloads()
        self.send(signal.SIGHUP)
        wait_for(lambda: reloads() > before)

    def children(self, module):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                found += [child] if module in child.cmdline() else []
        return found

    def workers(self):
        return self.children("edged.workers.process")

    def peak_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(row.split()[1]) for row in status if row.startswith("VmHWM")) / 1000

    def notifications(self):
        """Since the last call."""
        lines = []
        with contextlib.suppress(BlockingIOError):
            while True:
                lines += self._systemd.recv(4096).decode().splitlines()
        return lines

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None."""
        families = text_string_to_metric_families(fetch(f"{self.url}/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def __exit__(self, *_):
        with contextlib.suppress(psutil.Error):  # one that a test has paused would never notice its daemon go
            for child in psutil.Process(self.process.pid).children() if self.process else ():
                child.resume()
        super().__exit__()
        self._systemd.close()
