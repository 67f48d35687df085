"""The daemon's event loop: signals, the watchdog, and regular maintenance."""

import asyncio
import contextlib
import fcntl
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from edged.background import in_thread
from edged.config.loading import load_config
from edged.config.schema import LineConfig
from edged.daemon import systemd
from edged.daemon.line import Line
from edged.errors import EdgedError
from edged.memory import release_freed_memory
from edged.storage.delivery_note import DeliveryNote

# The longest that another thread keeps the loop waiting for the GIL. Python's own 5 ms would show in a verdict.
SWITCH_S = 0.0005
log = logging.getLogger(__name__)


def serve(path: Path, on_ready: Callable[[Line], None] | None = None, seconds: float | None = None) -> None:
    """Runs the line until SIGTERM or SIGINT, or for `seconds`. SIGHUP reloads its configuration."""
    sys.setswitchinterval(SWITCH_S)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config = load_config(path)
    is_new = not os.access(config.state_dir, os.F_OK)
    with _sole_owner(config.state_dir):
        asyncio.run(_serve(path, config, DeliveryNote(config.state_dir, is_new=is_new), on_ready, seconds))


async def _serve(
    path: Path,
    config: LineConfig,
    delivery_note: DeliveryNote,
    on_ready: Callable[[Line], None] | None,
    seconds: float | None,
) -> None:
    loop, line, reload_wanted = asyncio.get_running_loop(), Line(config, delivery_note), asyncio.Event()

    async def run() -> None:
        await line.start()
        release_freed_memory()
        gc.freeze()  # a full collection would otherwise walk every imported module, between two parts
        log.info("Line %s is running; its page is %s", config.line, line.summary()["page"])
        systemd.notify("READY=1")
        if on_ready:
            on_ready(line)
        if seconds is not None:
            loop.call_later(seconds, running.cancel)
        while await reload_wanted.wait():
            reload_wanted.clear()  # signals that come during a reload make one more
            await _reload(line, path)

    running = asyncio.create_task(run())
    maintaining = asyncio.create_task(_maintain_regularly(line))
    loop.add_signal_handler(signal.SIGHUP, reload_wanted.set)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, running.cancel)  # a stop comes first, even in the middle of a reload
    ended, _ = await asyncio.wait([running, maintaining], return_when=asyncio.FIRST_COMPLETED)
    systemd.notify("STOPPING=1")
    running.cancel()
    maintaining.cancel()
    await line.stop()
    for task in ended:
        if not task.cancelled():
            task.result()
    log.info("Stopped")


async def _maintain_regularly(line: Line) -> None:
    period = systemd.tick_period()
    while True:
        await asyncio.sleep(period)
        line.maintain(period)
        if line.is_healthy():
            systemd.notify("WATCHDOG=1", f"STATUS={_summary(line)}")


async def _reload(line: Line, path: Path) -> None:
    systemd.notify("RELOADING=1")
    try:
        await line.reload(await in_thread(load_config, path))
    except Exception as error:  # whatever went wrong, the line must go on
        log.error("The reload failed, and the old configuration stays: %s", error)
        line.metrics.reloads.labels("failed").inc()
    else:
        log.info("Reloaded %s", path)
        line.metrics.reloads.labels("ok").inc()
    await in_thread(release_freed_memory)
    systemd.notify("READY=1")


def _summary(line: Line) -> str:
    states = (f"{name}: {', '.join(station.state.conditions) or 'ok'}" for name, station in line.stations.items())
    return "; ".join([*states, "broker " + ("connected" if line.summary()["mqtt_connected"] else "not connected")])


@contextlib.contextmanager
def _sole_owner(state_dir: Path) -> Iterator[None]:
    """Two daemons on one journal would send each other's verdicts. A disk that refuses stops no inspection."""
    with contextlib.ExitStack() as stack:
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(state_dir, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EdgedError(f"another edged is using {state_dir}: give each line its own state_dir") from None
        except OSError as error:
            log.error("Cannot use state_dir %s: %s", state_dir, error.strerror)
        yield
