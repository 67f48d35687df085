"""What a model made of one labelled part."""

from dataclasses import dataclass, field

from edged_export.data.survey import PartPicture


@dataclass(frozen=True)
class Row:
    part: PartPicture
    verdict: str
    score: float | None
    reason: str | None = None
    branches: dict[str, float] = field(default_factory=dict)
    kind: str | None = None
    cross_validated: bool = False
    """The model was trained on this part, so the result is from a fit that left it out."""

    @property
    def is_wrong(self) -> bool:
        """A part that was not inspected counts as rejected."""
        return (self.verdict == "pass") == self.part.defective
