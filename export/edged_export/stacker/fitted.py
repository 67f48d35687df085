"""A stacker with its chosen learners fitted, and that whole model as one graph."""

from dataclasses import dataclass
from typing import Self

from edged.arrays import Array
from edged.model.inspector import BRANCH
from edged.model.manifest import InputSpec
from edged_export.freezing.graph import Graph
from edged_export.stacker.features import BRANCHES, Scaling, freeze_features
from edged_export.stacker.frozen_learners import freeze_learner
from edged_export.stacker.learners import Estimator, Platt, raw_score
from edged_export.stacker.naming import Naming
from edged_export.stacker.novelty import Novelty
from edged_export.stacker.presets import Preset
from edged_export.stacker.search import NOVELTY, Candidate, Folds, Learner, Table
from edged_export.stacker.stacking import PROBABILITY_LIMIT, RawScores, Stack


@dataclass(frozen=True)
class FittedStacker:
    stack: Stack
    scalings: dict[str, Scaling]
    learners: dict[Candidate, Estimator]
    novelty: Novelty | None

    @classmethod
    def fit(cls, stack: Stack, table: Table, folds: Folds, trees: int, seed: int) -> Self:
        rows = table.rows(folds)
        defective = table.defective[rows]
        scalings = {branch: Scaling.fit(branch, table.features[branch][rows], defective, seed) for branch in BRANCHES}
        scaled = {branch: scalings[branch](table.features[branch][rows]) for branch in BRANCHES}
        learners = {chosen: chosen.fit(scaled[chosen.branch], defective, trees, seed) for chosen in stack.chosen}
        return cls(stack, scalings, learners, table.novelty(folds) if stack.novelty else None)

    def raw_scores(self, features: dict[str, Array]) -> RawScores:
        """Through the libraries' own predictions: what the graph must agree with."""
        raw: dict[Learner, Array] = {
            candidate: raw_score(learner, self.scalings[candidate.branch](features[candidate.branch]))
            for candidate, learner in self.learners.items()
        }
        if self.novelty:
            raw[NOVELTY] = self.novelty(features["cells"])
        return raw.__getitem__

    def freeze(self, spec: InputSpec, preset: Preset, naming: Naming) -> bytes:
        graph, stack = Graph(), self.stack
        features = freeze_features(graph, spec, preset)
        scaled = {branch: self.scalings[branch].freeze(graph, features[branch]) for branch in BRANCHES}
        inputs = [
            _calibrated(
                graph,
                stack.calibrations[chosen],
                freeze_learner(graph, self.learners[chosen], scaled[chosen.branch]),
            )
            for chosen in stack.chosen
        ]
        outputs, heat = {}, None
        if self.novelty and stack.novelty:
            novelty, heat = self.novelty.freeze(graph, features["cells"])
            inputs.append(_calibrated(graph, stack.novelty, graph.to_double(graph("Gather", novelty, [0], axis=1))))
            # Kymatio samples at the corners of the map's cells, so each cell takes its hottest corner.
            corners = graph("Reshape", heat, [1, 1, spec.height >> preset.scales, -1])
            outputs["map"] = graph("Squeeze", graph("MaxPool", corners, kernel_shape=[2, 2], pads=[0, 0, 1, 1]), [0, 1])
        margin = freeze_learner(graph, stack.metas[stack.meta], graph("Concat", *inputs, axis=1))
        score = graph.to_float(graph("Mul", graph("Sigmoid", margin), graph.exact(PROBABILITY_LIMIT)))
        if stack.novelty_limits is not None:
            score = stack.freeze_score(graph, score, novelty)
        outputs |= {BRANCH + name: value for name, value in zip(stack.input_names, inputs, strict=True)}
        return graph.serialise({"score": score, **outputs, **naming.freeze(graph, features["cells"], heat)})


def _calibrated(graph: Graph, platt: Platt, raw: str) -> str:
    margin = graph("Add", graph("Mul", raw, graph.exact(platt.slope)), graph.exact(platt.intercept))
    return graph.to_float(graph("Sigmoid", margin))
