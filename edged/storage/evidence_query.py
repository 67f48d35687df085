"""Which records of evidence are wanted."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from pydantic import Field

# SQLite refuses a larger number.
RowId = Annotated[int, Field(ge=-1, le=2**62)]

# For each field of a query, the SQL condition that a record must meet.
_CONDITIONS = {
    "station": "station = :station",
    "part_id": "part_id = :part_id",
    "entry": "entry = :entry",
    "recipe": "recipe = :recipe",
    "since": "captured >= :since",
    "until": "captured < :until",
    "verdict": "iif(:verdict = 'reject', verdict != 'pass', verdict = :verdict)",
    "kind": "label_kind = :kind OR (kinds IS NOT NULL AND :kind IN (SELECT value FROM json_each(kinds)))",
    "mark": "iif(:mark = 'any', label IS NOT NULL, ifnull(label, 'none') = :mark)",
    "shadow": "shadow IS NOT NULL AND :shadow IN ('any', json_extract(shadow, '$.outcome'))",
    "before_id": "id < :before_id",
    "after_id": "id > :after_id",
}


@dataclass(frozen=True)
class Query:
    """A field that is None lets every record through."""

    station: str | None = None
    part_id: str | None = None
    since: float | None = None
    until: float | None = None
    entry: RowId | None = None
    """The verdict's id in the journal."""
    recipe: str | None = None
    verdict: Literal["pass", "fail", "not_inspected", "reject"] | None = None
    """A `reject` is any part that did not pass."""
    kind: str | None = None
    """As a person named it, or the model in any view or pocket."""
    mark: Literal["good", "defective", "any", "none"] | None = None
    shadow: Literal["shadow_rejects", "shadow_passes", "any"] | None = None
    """How the shadow model disagreed."""
    before_id: RowId | None = None
    after_id: RowId | None = None

    def as_sql(self) -> tuple[str, dict[str, object]]:
        """The condition, and the values that it names."""
        values = {name: value for name, value in asdict(self).items() if value is not None}
        return " AND ".join(f"({_CONDITIONS[name]})" for name in values) or "1", values
