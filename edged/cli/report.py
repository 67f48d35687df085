"""`edged report`"""

import csv
import json
import math
import sys
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from datetime import time as TimeOfDay
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import click

from edged.cli.tables import as_text, parse_time
from edged.config.loading import load_config
from edged.config.schema import LineConfig
from edged.errors import BadInput
from edged.production.spans import MIDNIGHT, Span, period_at, periods
from edged.production.summary import BREAKDOWNS, by_station, reading_journal
from edged.production.sums import Sums, first_and_last, sum_totals

COUNTS = ("parts", "pass", "fail", "not_inspected")
MAX_PERIODS = 5000
LABELS = {"defects": "Defects", "reasons": "Not inspected", "condition_seconds": "Conditions", "shadow": "Shadow"}


@click.command(epilog="Example: edged report /etc/edged/line.toml --shift last")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--since", callback=parse_time, metavar="TIME", help="Captured at or after this ISO 8601 time.")
@click.option("--until", callback=parse_time, metavar="TIME", help="Captured before this time.")
@click.option("--shift", type=click.Choice(["current", "last"]), help="Only this shift.")
@click.option("--day", callback=parse_time, metavar="DATE", help="Only this day, as in 2027-01-02.")
@click.option("--by", type=click.Choice(["shift", "day"]), help="Also give the totals of each shift or day.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a row for each station, recipe and model.")
def report(config: Path, by: str | None, as_json: bool, as_csv: bool, **when: Any) -> None:
    """Give production totals, by default of all that is kept. The daemon may be running."""
    if as_json and as_csv:
        raise BadInput("give --json or --csv, not both")
    line = load_config(config)
    starts = None
    if by:
        starts = _shifts(line) if by == "shift" else MIDNIGHT
    totals = _gather(line, _span(line, **when), starts)
    if as_json:
        click.echo(json.dumps(totals, indent=1))
        return
    spans = totals.get("periods", [totals])
    if as_csv:
        _print_csv(spans)
    else:
        _print_table(spans)
    for note in totals["notes"]:
        click.echo(note, err=as_csv)


def _span(line: LineConfig, since: float | None, until: float | None, shift: str | None, day: float | None) -> Span:
    if [since is not None or until is not None, shift is not None, day is not None].count(True) > 1:
        raise BadInput("give only one of --shift, --day, and --since with --until")
    if shift:
        current = period_at(_shifts(line), time.time())
        return current if shift == "current" else period_at(_shifts(line), current.since - 1)
    if day is not None:
        span = period_at(MIDNIGHT, day)
    else:
        span = Span(-math.inf if since is None else since, math.inf if until is None else until)
    if span.since >= span.until:
        raise BadInput("--since must be before --until")
    return span


def _shifts(line: LineConfig) -> Sequence[TimeOfDay]:
    if not line.shifts:
        raise BadInput('the configuration has no shifts: put shifts = ["06:00", "14:00", "22:00"] at its top')
    return line.shifts


def _gather(line: LineConfig, span: Span, starts: Sequence[TimeOfDay] | None) -> dict[str, Any]:
    with reading_journal(line.outbox_file) as connection:
        kept = first_and_last(connection) if connection else None
        spans = [span]
        if kept and starts:
            spans += _periods_within(span, kept, starts)
        sums = [sum_totals(connection, one) if connection else Sums({}, True) for one in spans]
    notes = []
    if kept is None:
        notes.append(f"No totals are kept in {line.state_dir}. For the service's, set EDGED_STATE_DIR=/var/lib/edged.")
    elif -math.inf < span.since < kept[0]:
        notes.append(f"The span reaches back past what is kept: the totals begin at {_local(kept[0])}.")
    if not all(one.is_exact for one in sums):
        notes.append("A span ends among parts that are kept only as totals, so those parts are shared out by time.")
    whole, *each = (
        {"since": _local(one.since), "until": _local(one.until), "stations": by_station(own.amounts, line.stations)}
        for one, own in zip(spans, sums, strict=True)
    )
    return {**whole, "kept_from": kept and _local(kept[0]), "notes": notes} | ({"periods": each} if starts else {})


def _periods_within(span: Span, kept: tuple[float, float], starts: Sequence[TimeOfDay]) -> list[Span]:
    following = periods(starts, max(span.since, kept[0]))
    begun = takewhile(lambda one: one.since < span.until and one.since <= kept[1], following)
    found = [Span(max(one.since, span.since), min(one.until, span.until)) for one in islice(begun, MAX_PERIODS + 1)]
    if len(found) > MAX_PERIODS:
        raise BadInput(f"--by gives over {MAX_PERIODS:,} periods: narrow them with --since and --until")
    return [one for one in found if one.since < one.until]


def _local(seconds: float) -> str | None:
    return (
        datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds") if math.isfinite(seconds) else None
    )


def _print_table(spans: list[dict[str, Any]]) -> None:
    for span in spans:
        click.echo(f"From {span['since'] or 'the beginning'} until {span['until'] or 'now'}")
        click.echo(f"{'':36}{'parts':>12}{'pass':>12}{'fail':>12}{'not inspected':>15}{'yield':>9}")
        for station, totals in span["stations"].items():
            click.echo(_row(station, totals))
            for own in totals["models"]:
                click.echo(_row(f"  {own['recipe']}, {own['model']}", own))
            for name, label in LABELS.items():
                if totals[name]:
                    amounts = (f"{key} {_amount_text(name, amount)}" for key, amount in totals[name].items())
                    click.echo(f"  {label}: {', '.join(amounts)}")
        click.echo()


def _amount_text(breakdown: str, amount: float) -> str:
    if breakdown == "condition_seconds":
        return str(timedelta(seconds=round(amount)))
    return f"{amount:,}"


def _row(name: str, totals: dict[str, Any]) -> str:
    share = "-" if totals["yield"] is None else f"{totals['yield']:.2%}"
    return "{:36}{:>12,}{:>12,}{:>12,}{:>15,}{:>9}".format(name, *(totals[count] for count in COUNTS), share)


def _print_csv(spans: list[dict[str, Any]]) -> None:
    rows = [
        {"since": span["since"], "until": span["until"], "station": station}
        | {key: value for key, value in own.items() if key not in BREAKDOWNS}
        | {f"{name}:{key}": amount for name in BREAKDOWNS for key, amount in own[name].items()}
        for span in spans
        for station, totals in span["stations"].items()
        for own in totals["models"]
    ]
    columns = ["since", "until", "station", "recipe", "model", *COUNTS, "yield"]
    columns += sorted({key for row in rows for key in row} - set(columns))
    table = csv.writer(sys.stdout)
    table.writerows([columns, *([as_text(row.get(column, 0)) for column in columns] for row in rows)])
