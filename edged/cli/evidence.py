"""`edged evidence`"""

import csv
import json
import sqlite3
import sys
from pathlib import Path

import click

from edged.cli.tables import as_text, parse_time
from edged.config.loading import load_config
from edged.errors import BadInput, EdgedError
from edged.files import exists
from edged.pictures.finding import subfolders
from edged.storage.evidence import INDEX, Evidence
from edged.storage.evidence_query import Query

COLUMNS = (
    "captured_at",
    "station",
    "part_id",
    "verdict",
    "reason",
    "score",
    "threshold",
    "model",
    "recipe",
    "boot",
    "seq",
    "label",
    "picture",
    "code",
    "kind",
    "shadow_verdict",
    "label_kind",
)


@click.command(epilog="Example: edged evidence /var/lib/edged --since 2027-01-02T06:00 > shift.csv")
@click.argument("where", metavar="CONFIG|STATE_DIR", type=click.Path(path_type=Path))
@click.option("--station", metavar="NAME", help="Only this station's records.")
@click.option("--part-id", metavar="ID", help="Only this part's records.")
@click.option("--since", callback=parse_time, metavar="TIME", help="Captured at or after this ISO 8601 time.")
@click.option("--until", callback=parse_time, metavar="TIME", help="Captured before this time.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines in place of CSV.")
def evidence(
    where: Path,
    station: str | None,
    part_id: str | None,
    since: float | None,
    until: float | None,
    as_json: bool,
) -> None:
    """List the kept evidence as CSV, the newest first."""
    folder = where / "evidence" if where.is_dir() else load_config(where).evidence_dir
    if not exists(folder / INDEX):
        raise BadInput(f"no evidence in {folder}; the systemd unit keeps it under /var/lib/edged")
    table = csv.writer(sys.stdout)
    if not as_json:
        table.writerow(COLUMNS)
    record = None
    try:
        for record in Evidence(folder).find_all(Query(station, part_id, since, until)):
            row = {
                "id": record.id,
                **record.verdict,
                "label": record.mark and record.mark.label,
                "label_kind": record.mark and record.mark.kind,
                "picture": str(record.files[0]) if record.files else None,
                "pictures": {view: str(own.files[0]) for view, own in record.views.items() if own.files},
                "shadow": record.shadow,
                "shadow_verdict": record.shadow and record.shadow["verdict"],
            }
            if as_json:
                print(json.dumps(row))
            else:
                table.writerow(as_text(row.get(column)) for column in COLUMNS)
    except sqlite3.Error as error:
        raise EdgedError(f"cannot read {folder / INDEX}: {error}") from None
    if record is None:
        stations = ", ".join(subfolders(folder)) or "no station"
        click.echo(f"No record matches. Frames are kept for {stations}", err=True)
