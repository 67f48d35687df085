"""`edged check`"""

import contextlib
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from edged.config.loading import load_config
from edged.config.schema import DEFAULT_RECIPE, LineConfig, StationConfig
from edged.config.source import Source
from edged.errors import BadInput, EdgedError
from edged.model.inspector import Inspector
from edged.outputs.mqtt_client import Connector
from edged.pictures.finding import find_geometry, find_pictures
from edged.pictures.frame import Frame
from edged.pictures.reading import read_frame
from edged.sources.camera import connect
from edged.sources.shot import CameraError
from edged.stations.chosen_recipes import UNKNOWN_RECIPE, chosen_recipe
from edged.stations.recipes import load_recipe
from edged.web.access import read_token


@click.command(epilog="Example: edged check /etc/edged/line.toml")
@click.argument("config", type=click.Path(path_type=Path))
def check(config: Path) -> None:
    """Validate CONFIG and its models, and try each camera and the broker.

    Exits with 2 if something must be corrected, and with 1 if a camera or the broker is only out of reach.
    """
    line = load_config(config)
    read_token(line.http)
    failures: list[type[EdgedError]] = []
    for subject, trial in _trials(line):
        try:
            click.echo(f"ok      {subject}: {trial()}")
        except (BadInput, CameraError, OSError) as error:
            click.echo(f"FAILED  {subject}: {error}")
            failures.append(BadInput if isinstance(error, BadInput) else EdgedError)
    if failures:
        raise (BadInput if BadInput in failures else EdgedError)(f"{config}: {len(failures)} of the checks failed")


def _trials(line: LineConfig) -> Iterator[tuple[str, Callable[[], str]]]:
    for name, station in line.stations.items():
        loaded: list[Inspector] = []
        for recipe in station.models:
            key = "model" if recipe == DEFAULT_RECIPE else f"recipes.{recipe}"
            yield f"stations.{name}.{key}", partial(_try_model, station, recipe, loaded)
        if os.access(line.outbox_file, os.R_OK):
            yield f"stations.{name}.recipes", partial(_try_chosen_recipe, line, name)
        yield f"stations.{name}.source", partial(_try_source, station.source, station, loaded)
        if station.geometry_source:
            yield (
                f"stations.{name}.geometry_source",
                partial(_try_source, station.geometry_source, station, []),
            )
    yield "state_dir", partial(_try_state_dir, line.state_dir)
    yield f"mqtt {line.mqtt.host}:{line.mqtt.port}", partial(_try_broker, line)


def _try_model(station: StationConfig, recipe: str, loaded: list[Inspector]) -> str:
    loaded.append(inspector := load_recipe(station, recipe).inspector)
    took = f"it takes about {inspector.probe_ms:.0f} ms"
    late = ", WHICH IS OVER deadline_ms" * (inspector.probe_ms > station.deadline_ms - station.delay_ms)
    return f"{inspector.identity}, {inspector.manifest.method}; its probes agree, and {took}{late}"


def _try_state_dir(folder: Path) -> str:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir():
        raise BadInput(f"{nearest} is not a folder")
    return f"{folder}" + ("" if os.access(nearest, os.W_OK) else " (not writable by this user; the unit has its own)")


def _try_chosen_recipe(line: LineConfig, station: str) -> str:
    if (name := chosen_recipe(line, station)) == UNKNOWN_RECIPE:
        raise BadInput("the last changeover cannot be read, so the station will judge nothing until the next one")
    return f"the station starts with {name}"


def _try_source(source: Source, station: StationConfig, inspectors: list[Inspector]) -> str:
    frame = _first_frame(source, station)
    if frame is None:
        return f"{source!r} is there, with no frame yet"
    refusals = []
    for inspector in inspectors:
        try:
            inspector.view.sample(frame)
        except BadInput as error:
            refusals.append(error)
    if refusals and len(refusals) == len(inspectors):
        raise refusals[0]
    kind = f"{8 * frame.pixels.itemsize}-bit {'colour' if frame.pixels.ndim == 3 else 'mono'}"
    return f"{source!r} gives {frame.size[0]}x{frame.size[1]} {kind} frames"


def _first_frame(source: Source, station: StationConfig) -> Frame | None:
    if source.kind == "folder":
        for path in find_pictures(Path(source.address)):
            with contextlib.suppress(BadInput):
                return read_frame(path, find_geometry(path))
        return None
    with contextlib.closing(connect(source, station, threading.Event())) as shots:
        for shot in shots:
            if shot is None and station.trigger == "camera":
                return None
            if shot and shot.frame:
                return shot.frame
    return None


def _try_broker(line: LineConfig) -> str:
    # An id of its own, or the broker would throw a running daemon out.
    client = Connector(line.mqtt).connect(f"edged-check-{uuid.uuid4().hex[:8]}")
    client.disconnect()
    return f"connected with MQTT {line.mqtt.protocol}" + (" over TLS" if line.mqtt.tls else "")
