"""`edged capture`"""

import contextlib
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from pathlib import Path

import click
from pydantic import ValidationError

from edged.config.loading import load_config
from edged.config.schema import CameraConfig
from edged.config.values import BASE_FOLDER
from edged.errors import BadInput, EdgedError, first_problem
from edged.files import require_writable
from edged.model.finding import MAIN_VIEW
from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame
from edged.sources.camera import Camera, connect
from edged.sources.pairing import DepthBuffer
from edged.sources.presence import Presence
from edged.sources.shot import CameraError


@click.command(epilog="Example: edged capture 0 pictures/cap/good --trigger presence --count 200")
@click.argument("source")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "--count",
    type=click.IntRange(min=1),
    default=200,
    show_default=True,
    help="Stop after this many pictures.",
)
@click.option(
    "--every",
    type=click.FloatRange(min=0),
    default=0,
    metavar="SECONDS",
    help="The least time between two pictures.",
)
@click.option(
    "--trigger",
    type=click.Choice(["none", "camera", "presence"]),
    default="none",
    help="As in the configuration.",
)
@click.option("--geometry-source", metavar="SOURCE", help="A depth camera to pair with it.")
@click.option(
    "--station", metavar="NAME", help="SOURCE is a configuration file: use this station's camera and trigger."
)
@click.option("--view", metavar="NAME", help="With --station: only this view. Otherwise each gets a subfolder.")
def capture(
    source: str, folder: Path, count: int, every: float, station: str | None, view: str | None, **camera: str | None
) -> None:
    """Save frames from SOURCE into FOLDER without loss, as the daemon would see them.

    SOURCE is anything that a station's `source` may be.
    """
    if view and not station:
        raise BadInput("--view needs --station")
    views = _views(Path(source), station, view) if station else {MAIN_VIEW: _camera(source=source, **camera)}
    folders = {name: folder / name if len(views) > 1 else folder for name in views}
    for own in folders.values():
        require_writable(own / "frame.png")
    run, stop = f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 4096:03x}", threading.Event()
    with ThreadPoolExecutor(len(views)) as pool:
        try:
            saving = [pool.submit(_save, views[name], folders[name], run, count, every, stop) for name in views]
            for finished in as_completed(saving):
                finished.result()
        finally:
            stop.set()


def _save(config: CameraConfig, folder: Path, run: str, count: int, every: float, stop: threading.Event) -> None:
    try:
        with contextlib.closing(_frames(config, every, stop)) as frames:
            for number, frame in enumerate(islice(frames, count), 1):
                click.echo(write_frame(folder, f"{run}-{number:06}", frame)[0])
    except CameraError as error:
        raise EdgedError(f"{config.source!r}: {error}") from None


def _camera(**keys: str | None) -> CameraConfig:
    BASE_FOLDER.set(Path.cwd())
    try:
        return CameraConfig.model_validate(keys)
    except ValidationError as error:
        raise BadInput(first_problem(error)) from None


def _views(path: Path, name: str, only: str | None) -> Mapping[str, CameraConfig]:
    stations = load_config(path).stations
    if name not in stations:
        raise BadInput(f"{path}: no station {name!r}; it has {', '.join(stations)}")
    views = stations[name].by_view
    if only and only not in views:
        raise BadInput(f"{path}: station {name} has no view {only!r}; it has {', '.join(views)}")
    return {only: views[only]} if only else views


def _frames(config: CameraConfig, every: float, stop: threading.Event) -> Generator[Frame]:
    presence = Presence(config.presence_contrast, config.presence_area) if config.trigger == "presence" else None
    with contextlib.ExitStack() as stack:
        depth = stack.enter_context(_depth_camera(config))
        due = 0.0
        for shot in stack.enter_context(contextlib.closing(connect(config.source, config, stop))):
            if shot is None:
                continue
            for part in presence.observe(shot) if presence else [shot]:
                if part.frame is None or part.captured < due:
                    continue
                frame = depth.complete(part.frame, part.captured) if depth else part.frame
                if depth and frame.depth is None:
                    click.echo("Skipping a frame that has no geometry", err=True)
                else:
                    due = part.captured + every
                    yield frame


@contextlib.contextmanager
def _depth_camera(config: CameraConfig) -> Iterator[DepthBuffer | None]:
    if not (config.geometry_source and config.geometry_source.is_live):
        yield None
        return
    depth, problems = DepthBuffer(config), list[str | None]()
    camera = Camera(config.geometry_source, config, depth.add, problems.append)
    camera.start()
    try:
        camera.tried.wait()
        if problems and problems[0]:
            raise EdgedError(f"{config.geometry_source!r}: {problems[0]}")
        yield depth
    finally:
        camera.stop()
