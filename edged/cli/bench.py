"""`edged bench`"""

import json
import math
import time
from pathlib import Path

import click
import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.model.archive import load_archive
from edged.model.inspector import Inspector, probe_sample
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.tray import Tray
from edged.model.view import Sample, View
from edged.pictures.frame import Frame

# For the hand-over from the camera, the outbox and the scheduler.
HEADROOM, OVERHEAD_MS = 2, 10


@click.command(epilog="Example: edged bench cap.edged")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--seconds", type=click.FloatRange(0.1, 3600), default=5, show_default=True, help="How long to measure.")
@click.option("--threads", type=click.IntRange(1, 64), default=1, show_default=True, help="As a station's `threads`.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def bench(model: Path, seconds: float, threads: int, as_json: bool) -> None:
    """Measure how fast this PC runs a model, from a frame in memory to a verdict with its map."""
    archive = load_archive(model)
    with naming(model):
        inspector = Inspector(archive, threads=threads)
    frame = _full_size(probe_sample(archive, 0), inspector.view)
    if inspector.tray:
        frame = _filled_tray(frame, inspector.tray)
    limit = inspector.manifest.millimetres and inspector.manifest.millimetres.min_defect
    # With a limit the model may run twice, and painting out small blemishes takes about as long as a third run.
    slowest_path = 3 if limit else 1
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end or len(times) < 5:
        finding = inspector.inspect(frame)
        times.append(1000 * (time.perf_counter() - started))
        if finding.score is None:
            raise BadInput(f"{model}: its own probe is not inspected: {finding.reason}")
    p50, p95, p99 = np.percentile(times, [50, 95, 99])
    figures = {
        "model": inspector.identity,
        "frame": "x".join(map(str, frame.size)),
        "runs": len(times),
        "p50_ms": round(p50, 2),
        "p95_ms": round(p95, 2),
        "p99_ms": round(p99, 2),
        "max_ms": round(max(times), 2),
        "parts_per_second": round(1000 / float(np.mean(times)), 1),
        "suggested_deadline_ms": 5 * math.ceil((slowest_path * max(HEADROOM * p99, *times) + OVERHEAD_MS) / 5),
    }
    click.echo(json.dumps(figures) if as_json else "\n".join(f"{key:22} {value}" for key, value in figures.items()))


def _filled_tray(pocket: Frame, tray: Tray) -> Frame:
    spec = tray.view.spec
    boxes = tray.boxes(Pose(*spec.locator.usual) if spec.locator else Pose(0, 0, 0), spec.frame_size)

    def repeated(array: Array) -> Array:
        whole = np.full((*spec.frame_size[::-1], *array.shape[2:]), array[0, 0], array.dtype)
        for left, top, right, bottom in boxes:
            whole[top:bottom, left:right] = cv2.resize(array, (right - left, bottom - top))
        return whole

    return Frame(repeated(pocket.pixels), None if pocket.depth is None else repeated(pocket.depth))


def _full_size(probe: Sample, view: View) -> Frame:
    """A frame as large as the camera's, made from a probe, so that locating and scaling it down are timed too."""
    size = width, height = view.spec.frame_size
    left, top, right, bottom = view.box(*size)

    inner_size = right - left, bottom - top

    def enlarged(array: Array, background: Array | None = None) -> Array:
        if locator := view.spec.locator:
            usual = Placement(Pose(*locator.usual), Window(*locator.window))
            inner = usual.paste(array, view.area, inner_size, outside=None)
            if background is not None:
                covered = usual.paste(np.ones(array.shape[:2], np.uint8), view.area, inner_size)
                inner = cv2.copyTo(inner, covered, cv2.resize(background, inner_size))
        else:
            inner = cv2.resize(array, inner_size, interpolation=cv2.INTER_NEAREST)
        return cv2.copyMakeBorder(inner, top, height - bottom, left, width - right, cv2.BORDER_REPLICATE)

    pixels = enlarged(probe["pixels"], view.pictures.get("background"))
    if not (geometry := view.spec.geometry):
        return Frame(pixels)
    depth = geometry.distance * (1 - enlarged(probe["geometry"]))
    return Frame(
        pixels,
        depth.clip(1, 65535).astype(np.uint16) if geometry.form == "depth" else depth,
    )
