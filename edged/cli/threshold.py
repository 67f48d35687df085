"""`edged threshold`"""

import math
from pathlib import Path

import click
import numpy as np

from edged.errors import BadInput, naming
from edged.files import replacing, require_writable
from edged.model.archive import Archive, load_archive, write_archive
from edged.model.intervals import share_interval
from edged.model.moving import HeldOut, with_thresholds
from edged.model.thresholds import expected_false_reject

RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
ROW = "{:>10}  {:<16}{:<26}{}"


@click.command(epilog="Example: edged threshold cap.edged --false-reject 0.02 -o cap-strict.edged")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--false-reject", "rate", type=float, metavar="RATE", help="The share of good parts that may be rejected."
)
@click.option("--value", type=float, metavar="X", help="The threshold itself: a part fails above it.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="NEW", help="Write the model at that threshold."
)
def threshold(model: Path, rate: float | None, value: float | None, output: Path | None) -> None:
    """Show what other thresholds would cost and catch, or write MODEL with another one.

    It needs no pictures: the model holds the scores of parts that it was not fitted on.
    """
    _check_options(rate, value, output)
    archive = load_archive(model)
    with naming(model):
        held_out, chosen = HeldOut.of(archive), {}
        if rate is not None:
            chosen = held_out.thresholds_for_rate(rate)
        elif value is not None:
            chosen = held_out.thresholds_for_value(value)
    if output:
        require_writable(output, [model])
    _show_table(archive, held_out, chosen.get("main"), with_choices=output is None)
    if output:
        rule = f"{rate:.2%} false rejects among held-out good parts" if rate else "a value that was set by hand"
        moved = with_thresholds(archive, chosen, output.stem[:200], rule)
        with replacing(output) as partial:
            write_archive(partial, moved)
        if archive.manifest.graphs.keys() - chosen.keys():
            click.echo("The threshold for frames without geometry stays as it was")
        click.echo(f"Wrote {output}: {moved.identity}, with the threshold {chosen['main']:.6g}")


def _check_options(rate: float | None, value: float | None, output: Path | None) -> None:
    if rate is not None and value is not None:
        raise BadInput("give --false-reject or --value, not both")
    if output and rate is None and value is None:
        raise BadInput("-o needs the new threshold: give --false-reject or --value")
    if rate is not None and not 1e-9 <= rate <= 0.5:
        raise BadInput("--false-reject: give a share above 0 and up to 0.5; 0.01 is 1%")
    if value is not None and not math.isfinite(value):
        raise BadInput("--value: give a number")


def _show_table(archive: Archive, held_out: HeldOut, chosen: float | None, *, with_choices: bool) -> None:
    good, rows = held_out.good.get("main"), [(archive.manifest.graphs["main"].calibration.threshold, "now")]
    if chosen is not None:
        rows.append((chosen, "chosen"))
    if good and with_choices:
        supported = [rate for rate in RATES if rate * (len(good.scores) + 1) >= 1]
        rows += [(good.threshold_for(rate), f"aiming at {rate:.1%}") for rate in supported]
    click.echo(ROW.format("threshold", "", "false rejects", "escapes"))
    for at, label in sorted(rows, key=lambda row: -row[0]):
        click.echo(ROW.format(f"{at:.4f}", label, _false_rejects(held_out, at), _escapes(held_out, at)))
    click.echo()
    if good:
        click.echo(
            f"False rejects are what {len(good.scores)} calibration parts lead one to expect, with 95% intervals."
        )
    else:
        click.echo("This model holds no scores of good parts. Train it again with this edged to see false rejects.")
    if tray := archive.manifest.tray:
        click.echo(f"They are of single parts: a tray is rejected up to {len(tray.centres)} times as often.")
    if len(held_out.defects):
        click.echo(f"Escapes are measured on {len(held_out.defects)} defects that the model was not fitted on.")
    else:
        click.echo("Escapes are unknown, because the model holds no scores of defects. Train it with some in test/.")


def _false_rejects(held_out: HeldOut, at: float) -> str:
    if "main" not in held_out.good:
        return "unknown"
    scores = np.array(held_out.good["main"].scores)
    return _share(expected_false_reject(scores, at), int((scores > at).sum()), len(scores))


def _escapes(held_out: HeldOut, at: float) -> str:
    passed, total = int((held_out.defects <= at).sum()), len(held_out.defects)
    return _share(passed / total, passed, total) if total else "unknown"


def _share(share: float, count: int, total: int) -> str:
    low, high = share_interval(count, total)
    return f"{share:.1%} ({low:.1%} to {high:.1%})"
