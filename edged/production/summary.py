"""From the journal's sums to each station's totals."""

import contextlib
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from edged.errors import EdgedError
from edged.files import exists
from edged.model.finding import Outcome
from edged.model.kinds import UNKNOWN_KIND
from edged.storage.database import open_read_only, require_version
from edged.storage.journal_file import FORMAT
from edged.storage.totals import CONDITION, SHADOW, Counted

Amounts = Mapping[Counted, float]
BREAKDOWNS = {"defects": "fail", "reasons": "not_inspected", "condition_seconds": CONDITION, "shadow": SHADOW}


@contextlib.contextmanager
def reading_journal(journal: Path) -> Iterator[sqlite3.Connection | None]:
    """One moment's state, whatever the daemon writes meanwhile. None if the file has no totals yet."""
    try:
        if not exists(journal):
            yield None
            return
        with contextlib.closing(open_read_only(journal)) as connection:
            connection.execute("BEGIN")
            yield connection if require_version(connection, journal, len(FORMAT.steps)) > 1 else None
    except sqlite3.Error as error:
        raise EdgedError(f"cannot read {journal}: {error}") from None


def by_station(amounts: Amounts, stations: Iterable[str] = ()) -> dict[str, dict[str, Any]]:
    """Each of `stations` is listed even if it has made nothing."""
    grouped: dict[str, defaultdict[tuple[str, str], dict[Counted, float]]] = {
        name: defaultdict(dict) for name in stations
    }
    for counted, amount in sorted(amounts.items()):
        grouped.setdefault(counted.station, defaultdict(dict))[counted.recipe, counted.model][counted] = amount
    return {
        station: {
            **totals_of({counted: amount for own in models.values() for counted, amount in own.items()}),
            "models": [{"recipe": recipe, "model": model, **totals_of(own)} for (recipe, model), own in models.items()],
        }
        for station, models in grouped.items()
    }


def totals_of(amounts: Amounts) -> dict[str, Any]:
    details: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for counted, amount in amounts.items():
        details[counted.what][counted.detail or UNKNOWN_KIND] += amount  # type: ignore[assignment]
    whole = {
        what: Counter({name: round(amount) for name, amount in own.most_common()}) for what, own in details.items()
    }
    verdicts = {verdict: whole.get(verdict, Counter()).total() for verdict in get_args(Outcome)}
    parts = sum(verdicts.values())
    breakdowns = {name: dict(+whole.get(what, Counter())) for name, what in BREAKDOWNS.items()}
    breakdowns["condition_seconds"] = {name: round(seconds, 1) for name, seconds in details[CONDITION].most_common()}
    return {"parts": parts, **verdicts, "yield": verdicts["pass"] / parts if parts else None, **breakdowns}
