"""Trains stackers, runs the real daemon on them, and shows the verdicts that a subscriber gets."""

import contextlib
import json
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edged.arrays import Array
from edged.daemon.line import Line
from edged.daemon.logs import set_up_logging
from edged.daemon.service import serve
from edged.pictures.writing import write_picture
from edged_export import training
from edged_export.data.layouts import list_pictures
from edged_export.demo.broker import LOOPBACK, embedded_broker, free_port
from edged_export.demo.parts import DEFECTS, anywhere_on_the_belt, make_cap, make_tray
from edged_export.evaluation.summary import describe_figures
from edged_export.options import Options
from edged_export.progress import note

CONFIG = """
line = "demo"
state_dir = "state"
mqtt = {{ port = {mqtt_port}, protocol = "3.1.1" }}
http = {{ listen = "127.0.0.1:{http_port}" }}
stations.part = {{ source = "belt", model = "part.edged", deadline_ms = 250, fps = 2, loop = true }}
"""
TRAY_STATION = """
stations.tray = { source = "trays", model = "tray.edged", deadline_ms = 250, fps = 0.5, loop = true }
"""
BELT_PARTS, TRAYS, DEFECT_SHARE = 120, 30, 0.1
CAP_SIDE, POCKETS, COLUMNS, POCKET_SIDE = 192, 6, 3, 128


def run_demo(data: Path | None, seconds: float | None) -> None:
    with tempfile.TemporaryDirectory(prefix="edged-demo-") as name:
        work = Path(name)
        pictures = _split(data, work) if data else _generate(work)
        defective = any(picture.defective for picture in list_pictures(pictures))
        options = Options(method="stacker" if defective else "fusion")
        _train(pictures, work / "part.edged", options)
        if not data:
            _train(_generate_trays(work), work / "tray.edged", Options(method="stacker", parts=POCKETS))
        port = free_port(1883)
        config = CONFIG.format(mqtt_port=port, http_port=free_port(9464))
        (work / "line.toml").write_text(config if data else config + TRAY_STATION)

        def show_addresses(line: Line) -> None:
            page = line.summary()["page"]
            note(
                f"\nLive page:  {page}\nMetrics:    {page}metrics\n"
                f"Subscribe:  mosquitto_sub -h {LOOPBACK} -p {port} -v -t 'edged/demo/#'\nCtrl+C stops the line.\n"
            )

        set_up_logging()
        logging.getLogger("edged").setLevel(logging.WARNING)
        with embedded_broker(port), _subscriber(port):
            serve(work / "line.toml", show_addresses, seconds)


def _train(pictures: Path, model: Path, options: Options) -> None:
    for manifest in training.train([pictures], model, options).values():
        note("\n".join(describe_figures(manifest.figures)))


def _generate(work: Path) -> Path:
    note("Generating bottle caps")
    rng = np.random.default_rng(1)

    def picture(defect: str | None) -> Array:
        return anywhere_on_the_belt(rng, make_cap(rng, defect, CAP_SIDE).pixels)

    for number in range(BELT_PARTS):
        defect = rng.choice(DEFECTS) if rng.random() < DEFECT_SHARE or number == 2 else None
        write_picture(work / "belt" / f"{number:03}-{defect or 'good'}.bmp", picture(defect))
    for number, kind in enumerate([None] * 120 + [*DEFECTS] * 12):
        write_picture(work / "caps" / (kind or "good") / f"{number}.bmp", picture(kind))
    return work / "caps"


def _generate_trays(work: Path) -> Path:
    note("Generating trays")
    rng = np.random.default_rng(2)

    def picture(defect: str | None) -> Array:
        parts: list[Array | None] = [make_cap(rng, None, POCKET_SIDE).pixels for _ in range(POCKETS)]
        parts[rng.integers(POCKETS)] = None if defect == "empty" else make_cap(rng, defect, POCKET_SIDE).pixels
        return make_tray(rng, parts, COLUMNS)

    coming: Sequence[str | None] = ("empty", None, None, "stain", None, None, "chip", None, None, None)
    for number in range(TRAYS):
        defect = coming[number % len(coming)]
        write_picture(work / "trays" / f"{number:03}-{defect or 'good'}.bmp", picture(defect))
    for number, kind in enumerate([None] * 20 + [*DEFECTS] * 6):
        write_picture(work / "filled" / (kind or "good") / f"{number}.bmp", picture(kind))
    return work / "filled"


def _split(data: Path, work: Path) -> Path:
    """Every fifth picture goes on the belt, so that the line shows parts that the model never saw."""
    pictures = sorted(list_pictures(data), key=lambda picture: picture.kind)
    places = np.random.default_rng(0).permutation(len(pictures))
    for index, (picture, place) in enumerate(zip(pictures, places, strict=True)):
        folder = work / "belt" if index % 5 == 0 else work / "parts" / picture.kind
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{place:04}-{picture.kind}{picture.path.suffix}").symlink_to(picture.path.resolve())
    (work / "parts" / "good").mkdir(parents=True, exist_ok=True)
    return work / "parts"


@contextlib.contextmanager
def _subscriber(port: int) -> Iterator[None]:
    def show(_client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        verdict = json.loads(message.payload)
        detail = verdict["reason"] or f"score {verdict['score']:.3f}, threshold {verdict['threshold']:.3f}"
        pockets = [str(at) for at, part in enumerate(verdict.get("parts", ()), 1) if part["verdict"] == "fail"]
        if verdict["verdict"] == "fail":
            where = f" in pocket {' and '.join(pockets)}" if pockets else ""
            detail = f"{verdict['kind'] or 'an unknown defect'}{where}: {detail}"
        part = f"{verdict['station']:5} {verdict['part_id']:16}"
        print(f"{part} {verdict['verdict']:13} {detail}, {verdict['latency_ms']:.1f} ms", flush=True)

    client = paho.Client(CallbackAPIVersion.VERSION2)
    client.on_message = show
    client.on_connect = lambda client, *_: client.subscribe("edged/demo/+/verdict", 1)
    client.connect(LOOPBACK, port)
    client.loop_start()
    try:
        yield
    finally:
        client.disconnect()
        client.loop_stop()
