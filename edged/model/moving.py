"""The same model at another threshold, from the held-out scores that training stored in it."""

import json
import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from edged.arrays import Array
from edged.errors import BadInput, first_problem
from edged.model.archive import TRAINING_RECORD, Archive, pack
from edged.model.manifest import Calibration, GraphName
from edged.model.thresholds import HEAVIER_TAIL, Aim, expected_false_reject, for_false_reject


class GoodScores(BaseModel):
    """What one graph's threshold was set from."""

    scores: list[FiniteFloat] = Field(min_length=1)
    by: Literal["tail", "rank"]
    heaviness: FiniteFloat = HEAVIER_TAIL

    def threshold_for(self, rate: float) -> float:
        scores = np.array(self.scores)
        return Aim(rate, self.heaviness).threshold(scores) if self.by == "tail" else for_false_reject(scores, rate)

    def require_support(self, rate: float) -> None:
        if (needed := math.ceil(1 / rate - 1 - 1e-9)) > len(self.scores):
            raise BadInput(
                f"its {len(self.scores)} calibration parts support no false-reject rate under "
                f"{math.ceil(1e4 / (len(self.scores) + 1)) / 1e4:g}; {rate:g} takes {needed:,} good parts in training"
            )


class _CrossValidated(BaseModel):
    score: FiniteFloat
    defective: bool


class _Record(BaseModel):
    good_scores: dict[GraphName, GoodScores] = {}
    held_out: list[_CrossValidated] = []


class _Figures(BaseModel):
    defect_scores: list[FiniteFloat] = []


@dataclass(frozen=True)
class HeldOut:
    good: dict[GraphName, GoodScores]
    """Empty for a model of format version 1, unless it was cross-validated."""
    defects: Array
    """The main graph's scores of defects that it was not fitted on."""

    @classmethod
    def of(cls, archive: Archive) -> Self:
        try:
            record = _Record.model_validate_json(archive.members.get(TRAINING_RECORD, b"{}"))
            defects = _Figures.model_validate(archive.manifest.figures).defect_scores
        except ValidationError as error:
            raise BadInput(f"its record of training is damaged: {first_problem(error)}") from None
        good = record.good_scores
        if not good and (scores := [row.score for row in record.held_out if not row.defective]):
            good = {"main": GoodScores(scores=scores, by="rank")}
        return cls(good, np.array(defects or [row.score for row in record.held_out if row.defective]))

    def thresholds_for_rate(self, rate: float) -> dict[GraphName, float]:
        if "main" not in self.good:
            raise BadInput("it holds no scores of good parts: give --value, or train it again with this edged")
        self.good["main"].require_support(rate)
        return {graph: good.threshold_for(rate) for graph, good in self.good.items()}

    def thresholds_for_value(self, value: float) -> dict[GraphName, float]:
        """A graph for missing geometry has its own scale, so it gets the same false-reject rate."""
        if "main" not in self.good:
            return {"main": value}
        rate = min(0.5, expected_false_reject(np.array(self.good["main"].scores), value))
        return {graph: good.threshold_for(rate) for graph, good in self.good.items()} | {"main": value}


def with_thresholds(archive: Archive, thresholds: dict[GraphName, float], name: str, rule: str) -> Archive:
    """Its graphs and probes are untouched. The figures of the old threshold are left out."""
    held_out, graphs = HeldOut.of(archive), dict(archive.manifest.graphs)
    for graph, threshold in thresholds.items():
        good = held_out.good.get(graph)
        expected = good and expected_false_reject(np.array(good.scores), threshold)
        changes = {"threshold": threshold, "rule": rule, "supported_false_reject": expected}
        calibration = Calibration.model_validate(graphs[graph].calibration.model_dump() | changes)
        graphs[graph] = graphs[graph].model_copy(update={"calibration": calibration})
    record = json.loads(archive.members.get(TRAINING_RECORD, b"{}"))
    for row in record.get("held_out", []):
        row["rejected"] = row["score"] > thresholds["main"]
    figures = {"defect_scores": held_out.defects.tolist()}
    manifest = archive.manifest.model_copy(update={"name": name, "graphs": graphs, "figures": figures})
    return pack(manifest, {**archive.members, TRAINING_RECORD: json.dumps(record).encode()})
