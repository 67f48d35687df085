"""Names a defect after the taught kind that it looks like. Both methods use this, and it never decides a verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.kinds import KINDS, MAX_KINDS, kind_number, likeliest_kind
from edged_export.data.survey import PartPicture
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes

# How much a defect's extent counts beside its look.
EXTENT_WEIGHT = 0.45
# Patches count in its look if they are within about this share of its peak.
CORE_SHARE = 0.3
RIDGE = 0.3
# A defect is like a kind if its cosine to one example is this share of what the examples have to each other.
LIKENESS_SHARE, MIN_LIKENESS, LIKENESS_TO_ONE = 0.6, 0.3, 0.35
# Votes are near 1 for the right kind and near 0 for the others. This keeps those of a like kind above 0.
VOTE_OFFSET = 10.0
FOLDS = 5


def kinds_of(defects: Sequence[PartPicture]) -> list[str]:
    names = sorted({part.picture.kind for part in defects if part.picture.is_named})
    if len(names) > MAX_KINDS:
        raise BadInput(f"there are {len(names)} folders of defects; the limit is {MAX_KINDS} kinds")
    by_number: dict[int, str] = {}
    for name in names:
        if (other := by_number.setdefault(kind_number(name), name)) != name:
            raise BadInput(f"the kinds {other!r} and {name!r} would have the same number in the PLC: rename one")
    return names


def fair_sample(defects: Sequence[PartPicture], count: int) -> list[PartPicture]:
    """Up to `count`, with the kinds taking turns, so that a rare kind is never crowded out."""
    seen: Counter[str] = Counter()
    turns = {}
    for part in sorted(defects, key=lambda part: part.colour_digest):  # so that file names change nothing
        seen[part.picture.kind] += 1
        turns[part] = seen[part.picture.kind]
    return sorted(turns, key=turns.__getitem__)[:count]


def freeze_description(graph: Graph, residuals: str, heat: str) -> dict[str, str]:
    """Of the worst place: its `look`, a unit row [1, width], and its `extent` [1, 1].

    `heat` is [patches], at 0 for the peak of an ordinary good part and in spreads of such peaks.
    """
    heat = graph("Reshape", heat, [1, -1])
    peak = graph("ReduceMax", heat)
    # A strong defect is described by all its core, and not by its one worst patch.
    softness = graph("Max", graph("Mul", peak, CORE_SHARE), 1.0)
    look = graph("MatMul", graph("Softmax", graph("Div", heat, softness)), residuals)
    half_height = graph("Mul", peak, 0.5)
    hot_patches = graph("ReduceSum", graph("Sigmoid", graph("Sub", heat, half_height)))
    return {
        "look": graph("Div", look, graph("Add", graph.length(look), 1e-9)),
        "extent": graph("Mul", graph("Log", graph("Add", hot_patches, 1.0)), EXTENT_WEIGHT),
    }


@dataclass(frozen=True)
class Namer:
    """Kernel ridge regression from descriptions to kinds."""

    examples: Array
    """[examples, width + 1]: each one's look, and then its extent."""
    sharpness: float
    coefficients: Array
    """[examples, kinds]"""
    least_likeness: Array
    """[kinds, examples]: out of reach for an example of another kind."""

    @classmethod
    def fit(cls, descriptions: dict[str, Array], kinds: Sequence[str], names: Sequence[str]) -> Self:
        """`kinds` has each example's kind, which is one of `names`."""
        looks = descriptions["look"][:, 0]
        examples = np.c_[looks, descriptions["extent"][:, 0]]
        belongs = np.array([[kind == name for name in names] for kind in kinds])
        distances = cdist(examples, examples, "sqeuclidean")
        sharpness = 1 / max(float(np.median(distances)), 0.5)
        # A kind with many examples must not outvote one with few.
        kind_sizes = belongs @ belongs.sum(0)
        ridge = np.diag(RIDGE * kind_sizes / kind_sizes.mean())
        coefficients = np.linalg.solve(np.exp(-sharpness * distances) + ridge, belongs.astype(float))
        least = [np.where(own, _least_likeness(looks[own]), 2) for own in belongs.T]
        return cls(examples, sharpness, coefficients, np.array(least, np.float32))

    def freeze(self, graph: Graph, description: dict[str, str]) -> dict[str, str]:
        row = graph("Concat", description["look"], description["extent"], axis=1)
        distances = graph.squared_length(graph("Sub", self.examples, row))
        votes = graph("MatMul", graph("Exp", graph("Mul", distances, -self.sharpness)), self.coefficients)
        likeness = graph("MatMul", description["look"], self.examples[:, :-1].T)
        margins = graph("ReduceMax", graph("Sub", likeness, self.least_likeness), [1], keepdims=0)
        return {KINDS: graph("Where", graph("Greater", margins, 0.0), graph("Add", votes, VOTE_OFFSET), 0.0)}


def held_out_names(descriptions: dict[str, Array], kinds: Sequence[str], names: Sequence[str]) -> list[str | None]:
    """What each example is called by a namer that has not seen it."""
    found: list[str | None] = [None] * len(kinds)
    folds = np.argsort(np.argsort(kinds, kind="stable")) % FOLDS
    for fold in np.unique(folds) if len(kinds) > 1 else ():
        taught, tested = np.flatnonzero(folds != fold).tolist(), np.flatnonzero(folds == fold).tolist()
        namer = Namer.fit(
            {key: rows[taught] for key, rows in descriptions.items()}, [kinds[at] for at in taught], names
        )
        votes = run_nodes(namer.freeze, {key: rows[tested] for key, rows in descriptions.items()})[KINDS]
        for at, own in zip(tested, votes, strict=True):
            found[at] = likeliest_kind(own, names)
    return found


def _least_likeness(looks: Array) -> float:
    if len(looks) < 2:
        return LIKENESS_TO_ONE
    to_nearest = (looks @ looks.T - 2 * np.eye(len(looks))).max(1)
    return max(MIN_LIKENESS, LIKENESS_SHARE * float(np.median(to_nearest)))
