"""The main thread: signals, the watchdog, and housekeeping."""

import contextlib
import gc
import logging
import queue
import signal
import time
from collections.abc import Callable
from pathlib import Path

from edged.config.loading import load_config
from edged.daemon import systemd
from edged.daemon.line import Line, running
from edged.memory import release_freed_memory

log = logging.getLogger(__name__)


def serve(path: Path, on_ready: Callable[[Line], None] | None = None, seconds: float | None = None) -> None:
    """Runs the line until SIGTERM or SIGINT, or for `seconds`. SIGHUP reloads its configuration."""
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _frame: signals.put(number))
    with running(load_config(path)) as line:
        release_freed_memory()
        gc.freeze()  # a full collection would otherwise walk every imported module, between two parts
        log.info("Line %s is running; its page is http://%s/", line.config.line, line.web and line.web.bound)
        systemd.notify("READY=1")
        if on_ready:
            on_ready(line)
        end = time.monotonic() + seconds if seconds is not None else float("inf")
        while (left := end - time.monotonic()) > 0:
            line.maintain()
            if line.is_healthy():
                systemd.notify("WATCHDOG=1", f"STATUS={_summary(line)}")
            with contextlib.suppress(queue.Empty):
                if signals.get(timeout=min(left, systemd.tick_period())) != signal.SIGHUP:
                    break
                _reload(line, path)
        systemd.notify("STOPPING=1")
        log.info("Stopping")


def _reload(line: Line, path: Path) -> None:
    systemd.notify("RELOADING=1")
    try:
        line.reload(load_config(path))
    except Exception as error:  # whatever went wrong, the line must go on
        log.error("The reload failed, and the old configuration stays: %s", error)
        line.outputs.metrics.reloads.labels("failed").inc()
    else:
        log.info("Reloaded %s", path)
        line.outputs.metrics.reloads.labels("ok").inc()
    release_freed_memory()
    systemd.notify("READY=1")


def _summary(line: Line) -> str:
    states = (f"{name}: {', '.join(station.status.conditions) or 'ok'}" for name, station in line.stations.items())
    return "; ".join([*states, "broker " + ("connected" if line.outputs.mqtt.connected else "not connected")])
