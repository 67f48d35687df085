"""What the commands that list records share: times as people type them, and cells that are safe in a spreadsheet."""

from datetime import datetime

import click

ADVICE = "give a time such as 2027-01-02, 2027-01-02T06:00 (local) or 2027-01-02T06:00Z"
YEARS = range(2, 9999)


def parse_time(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise click.BadParameter(ADVICE) from None
    if moment.year not in YEARS:
        raise click.BadParameter(f"{ADVICE}, from the year {YEARS[0]} to {YEARS[-1]}")
    return moment.timestamp()


def as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula."""
    risky = isinstance(value, str) and (
        value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    )
    return f"'{value}" if risky else value
