"""The training commands. `edged` finds them through an entry point; they load their libraries when run."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click

from edged.errors import BadInput, EdgedError
from edged.files import require_writable
from edged.model.manifest import MAX_POCKETS
from edged.pictures.finding import find_pictures
from edged_export.options import Options

PATH = click.Path(path_type=Path)
EXTRAS = {"torch": "fusion", "timm": "fusion", "faiss": "fusion", "distributed": "cluster"}
FUSION_ONLY = ("shots", "backbone", "auxiliary", "weights", "steps", "pooled_statistics")


@contextmanager
def _needs_extra(default: str) -> Iterator[None]:
    # These libraries make a million lasting objects. Collecting among them costs seconds, at import and at exit.
    gc.set_threshold(500_000)
    try:
        yield
        gc.freeze()
    except ModuleNotFoundError as error:
        extra = EXTRAS.get((error.name or "").partition(".")[0], default)
        raise EdgedError(
            f"this needs edged's `{extra}` extra ({error.name} is missing). "
            f"Install edged again with it: pip install '.[{extra}]' in its folder, or 'edged[{extra}] @ URL'"
        ) from None


def _parse_roi(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    fields = text.split(",")
    if len(fields) != 4 or not all(field.strip().isdecimal() for field in fields):
        raise click.BadParameter("give X,Y,WIDTH,HEIGHT in pixels, such as 100,50,800,600")
    return tuple(map(int, fields))


def _check_rate(_context: click.Context, _option: click.Parameter, rate: float) -> float:
    if not 0 < rate <= 0.5:
        raise click.BadParameter("give a share above 0 and up to 0.5; 0.01 is 1%")
    return rate


def _check_length(_context: click.Context, _option: click.Parameter, length: float | None) -> float | None:
    if length is not None and not 1e-6 <= length <= 1e6:
        raise click.BadParameter("give millimetres above 0, such as 0.1")
    return length


@click.command(epilog="Example: edged train pictures/cap -o cap.edged")
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    metavar="MODEL",
    help="The model file; a folder for several fusion models.",
)
@click.option(
    "--method",
    type=click.Choice(["fusion", "stacker"]),
    default="fusion",
    show_default=True,
    help="Fusion needs good parts only; the stacker needs defects too.",
)
@click.option(
    "--preset",
    type=click.Choice(["line", "thorough", "paper"]),
    default="line",
    show_default=True,
    help="Fast enough for a line; slower, and for fusion only; or as published.",
)
@click.option(
    "--false-reject",
    type=float,
    default=0.01,
    callback=_check_rate,
    show_default=True,
    metavar="RATE",
    help="The share of good parts that may be rejected.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    show_default=True,
    metavar="N",
    help="The same seed gives the same model.",
)
@click.option(
    "--roi", callback=_parse_roi, metavar="X,Y,W,H", help="Inspect only this region, in the pictures' pixels."
)
@click.option("--ignore", type=PATH, metavar="MASK", help="A picture that is white where the model must not look.")
@click.option(
    "--size",
    type=click.IntRange(64, 2048),
    metavar="N",
    help="The model sees about N x N pixels a tile; by default up to 384 for fusion, 128 for the stacker.",
)
@click.option(
    "--tiles",
    type=click.IntRange(1, 8),
    default=1,
    metavar="N",
    help="Inspect as N x N tiles, for small defects on large frames.",
)
@click.option(
    "--bits",
    type=click.IntRange(8, 16),
    metavar="N",
    help="The significant bits of 16-bit pictures; found from them by default.",
)
@click.option(
    "--parts",
    type=click.IntRange(1, MAX_POCKETS),
    default=1,
    metavar="N",
    help="Each picture holds N like parts, as in a tray.",
)
@click.option("--mm-per-pixel", type=float, callback=_check_length, metavar="X", help="Measure defects in millimetres.")
@click.option(
    "--min-defect-mm", type=float, callback=_check_length, metavar="X", help="A shorter blemish fails no part."
)
@click.option("--shots", type=click.IntRange(min=5), metavar="N", help="Fusion: use only N good parts.")
@click.option("--geometry/--no-geometry", default=True, help="Fusion: use depth or XYZ where the data has it.")
@click.option("--backbone", metavar="NAME", help="Fusion: a timm convolutional network, such as resnet18.tv_in1k.")
@click.option(
    "--auxiliary",
    type=click.Choice(["gaussian", "dinomaly", "residual"]),
    help="Fusion: the auxiliary branch.",
)
@click.option(
    "--weights",
    type=PATH,
    metavar="FOLDER",
    help="Fusion: read NAME.safetensors from here, and download nothing.",
)
@click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Fusion: Dinomaly's training steps.")
@click.option("--pooled-statistics", is_flag=True, help="Fusion: normalise all products by their shared statistics.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")
def train(data: tuple[Path, ...], output: Path, scheduler: str | None, **settings: Any) -> None:
    """Fit a model to folders of pictures, freeze it and check it.

    DATA has good/ and any defect folders, or is an MVTec AD, MVTec 3D-AD, BTAD or Eyecandies
    category. Marked frames, as a folder or as the zip from the page, may follow their product.
    """
    options = Options(**settings)
    for name in FUSION_ONLY:
        if options.method == "stacker" and settings[name]:
            raise BadInput(f"--{name.replace('_', '-')} applies to --method fusion only")
    if options.min_defect_mm and not options.mm_per_pixel:
        raise BadInput("--min-defect-mm needs --mm-per-pixel")
    if options.mm_per_pixel and (options.method, options.preset) == ("stacker", "paper"):
        raise BadInput("--mm-per-pixel: the stacker's paper preset does not say where a defect is")
    if options.method == "stacker" and options.preset == "thorough":
        raise BadInput("--preset thorough applies to --method fusion only")
    with _needs_extra("fusion" if options.method == "fusion" else "export"):
        from edged_export import training
        from edged_export.evaluation.summary import describe_figures, describe_model, describe_training

        for path, manifest in training.train(data, output, options, scheduler).items():
            lines = describe_model(manifest) + describe_training(manifest, manifest.figures)
            lines += describe_figures(manifest.figures)
            click.echo("\n  ".join([f"Wrote {path} ({manifest.figures['model']})", *lines]))


@click.command(epilog="Example: edged evaluate cap.edged pictures/cap --report cap.html")
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a report to read and sign.")
@click.option("--against", type=PATH, metavar="MODEL", help="Compare with this model, on parts that neither has seen.")
@click.option("--colour-only", is_flag=True, help="Withhold the geometry, and measure the colour-only path.")
def evaluate(
    model: Path, data: Path, as_json: bool, report: Path | None, against: Path | None, colour_only: bool
) -> None:
    """Measure a model on labelled pictures that it was not fitted or calibrated on."""
    if report:
        require_writable(report, chain([model, against or model], find_pictures(data) if data.is_dir() else []))
    with _needs_extra("export"):
        from edged_export.evaluation.evaluate import evaluate_files
        from edged_export.evaluation.summary import (
            describe_comparison,
            describe_figures,
            describe_model,
            describe_training,
        )

        evaluation, figures = evaluate_files(model, data, against, colour_only=colour_only)
        if report:
            from edged_export.evaluation.report import write_report

            write_report(report, model, evaluation, figures)
    lines = (
        describe_model(evaluation.inspector.manifest, evaluation.graph)
        + describe_training(evaluation.inspector.manifest, figures)
        + describe_figures(figures)
        + describe_comparison(figures)
    )
    click.echo(json.dumps(figures, indent=1) if as_json else "\n  ".join([figures["model"], *lines]))


@click.command(epilog="Example: edged demo --seconds 60")
@click.option("--data", type=PATH, help="Labelled pictures to use in place of generated parts.")
@click.option("--seconds", type=click.FloatRange(min=0), metavar="N", help="Stop the line after this long.")
def demo(data: Path | None, seconds: float | None) -> None:
    """Train a model, start a broker on loopback, and run a line."""
    with _needs_extra("export"):
        from edged_export.demo.line import run_demo

        run_demo(data, seconds)
