"""`edged check`"""

import asyncio
import contextlib
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from edged.adapters.mqtt.connection import Connection
from edged.adapters.mqtt.connector import Connected, Connector
from edged.adapters.mqtt.publisher import topic_of
from edged.adapters.mqtt.read_check import ReadCheck
from edged.adapters.web.access import read_token
from edged.config.loading import load_config
from edged.config.schema import DEFAULT_RECIPE, LineConfig, StationConfig, view_key
from edged.config.source import Source
from edged.errors import BadInput, EdgedError
from edged.model.archive import load_archive
from edged.model.inspector import Inspector
from edged.pictures.finding import find_geometry, find_pictures
from edged.pictures.frame import Frame
from edged.pictures.reading import read_frame
from edged.sources.camera import connect
from edged.sources.shot import CameraError
from edged.stations.recipes import require_geometry_source, require_shadow_to_fit
from edged.storage.chosen_recipes import UNKNOWN_RECIPE, chosen_recipe


@click.command(epilog="Example: edged check /etc/edged/line.toml")
@click.argument("config", type=click.Path(path_type=Path))
def check(config: Path) -> None:
    """Validate CONFIG and its models, and try each camera and the broker.

    Exits with 2 if something must be corrected, and with 1 if a camera or the broker is only out of reach.
    """
    line = load_config(config)
    read_token(line.http)
    failures: list[Exception] = []
    for subject, trial in _trials(line):
        try:
            click.echo(f"ok      {subject}: {trial()}")
        except (BadInput, CameraError, OSError) as error:
            click.echo(f"FAILED  {subject}: {error}")
            failures.append(error)
    if failures:
        message = f"{config}: {len(failures)} of the checks failed"
        if any(isinstance(failure, BadInput) for failure in failures):
            raise BadInput(message)
        raise EdgedError(message)


def _trials(line: LineConfig) -> Iterator[tuple[str, Callable[[], str]]]:
    for name, station in line.stations.items():
        for view, own in station.by_view.items():
            for key, trial in _trials_of_view(own):
                yield f"stations.{name}.{view_key(view, key)}", trial
        for recipe in station.shadow_models:
            key = "shadow" if recipe == DEFAULT_RECIPE else f"shadows.{recipe}"
            yield f"stations.{name}.{key}", partial(_try_shadow, station, recipe)
        if os.access(line.outbox_file, os.R_OK):
            yield f"stations.{name}.recipes", partial(_try_chosen_recipe, line, name)
    yield "state_dir", partial(_try_state_dir, line.state_dir)
    yield f"mqtt {line.mqtt.host}:{line.mqtt.port}", partial(_try_broker, line)


def _trials_of_view(view: StationConfig) -> Iterator[tuple[str, Callable[[], str]]]:
    loaded: list[Inspector] = []
    for recipe in view.models:
        yield "model" if recipe == DEFAULT_RECIPE else f"recipes.{recipe}", partial(_try_model, view, recipe, loaded)
    yield "source", partial(_try_source, view.source, view, loaded)
    if view.geometry_source:
        yield "geometry_source", partial(_try_source, view.geometry_source, view, [])


def _try_shadow(station: StationConfig, recipe: str) -> str:
    shadow = Inspector.load(station.shadow_models[recipe])
    require_shadow_to_fit(station, shadow.manifest, load_archive(station.models[recipe]).manifest)
    return f"{shadow.identity}; its probes agree"


def _try_model(station: StationConfig, recipe: str, loaded: list[Inspector]) -> str:
    inspector = Inspector.load(station.models[recipe], colour_only=station.colour_only, threads=station.threads)
    require_geometry_source(station, recipe, needs_geometry=inspector.needs_geometry)
    loaded.append(inspector)
    took = f"it takes about {inspector.frame_ms:.0f} ms"
    is_too_slow = inspector.frame_ms > station.deadline_ms - station.delay_ms
    late = ", WHICH IS OVER deadline_ms" if is_too_slow else ""
    return f"{inspector.identity}, {inspector.manifest.method}; its probes agree, and {took}{late}"


def _try_state_dir(folder: Path) -> str:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir():
        raise BadInput(f"{nearest} is not a folder")
    return f"{folder}" + ("" if os.access(nearest, os.W_OK) else " (not writable by this user; the unit has its own)")


def _try_chosen_recipe(line: LineConfig, station: str) -> str:
    if (name := chosen_recipe(line, station).recipe) == UNKNOWN_RECIPE:
        raise BadInput("the last changeover cannot be read, so the station will judge nothing until the next one")
    return f"the station starts with {name}"


def _try_source(source: Source, station: StationConfig, inspectors: list[Inspector]) -> str:
    advice: list[str] = []
    try:
        frame = _first_frame(source, station, advice.append)
    except CameraError as error:
        raise CameraError("; ".join([str(error), *advice])) from None
    description = _describe_frame(frame, inspectors) if frame else "is there, with no frame yet"
    return "; BUT ".join([f"{source!r} {description}", *advice])


def _describe_frame(frame: Frame, inspectors: list[Inspector]) -> str:
    """Raises BadInput if it fits none of the models."""
    refusals = []
    for inspector in inspectors:
        try:
            inspector.require_fit(frame)
        except BadInput as error:
            refusals.append(error)
    if refusals and len(refusals) == len(inspectors):
        raise refusals[0]
    kind = f"{8 * frame.pixels.itemsize}-bit {'colour' if frame.pixels.ndim == 3 else 'mono'}"
    return f"gives {frame.size[0]}x{frame.size[1]} {kind} frames"


def _first_frame(source: Source, station: StationConfig, on_advice: Callable[[str], None]) -> Frame | None:
    if source.kind == "folder":
        for path in find_pictures(Path(source.address)):
            with contextlib.suppress(BadInput):
                return read_frame(path, find_geometry(path))
        return None
    with contextlib.closing(connect(source, station, threading.Event(), on_advice=on_advice)) as shots:
        for shot in shots:
            if shot is None and station.trigger == "camera":
                return None
            if shot and shot.frame:
                return shot.frame
    return None


def _try_broker(line: LineConfig) -> str:
    # An id of its own, or the broker would throw a running daemon out.
    connected = Connector(line.mqtt).connect(f"edged-check-{uuid.uuid4().hex[:8]}")
    if complaint := asyncio.run(_try_reading_triggers(line, connected)):
        raise ConnectionError(complaint)
    return f"connected with MQTT {line.mqtt.protocol}" + (" over TLS" if line.mqtt.tls else "")


async def _try_reading_triggers(line: LineConfig, connected: Connected) -> str | None:
    check = ReadCheck()
    connection = Connection(connected, lambda message: check.heard(message.topic))
    with contextlib.closing(connection):
        connection.subscribe([topic_of(line.line, "+", "trigger")])
        await connection.unless_lost(check.run(connection, line))
    return check.complaint(line)
