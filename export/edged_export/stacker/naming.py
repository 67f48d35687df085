"""Names a failed part's defect by the scattering at its oddest place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edged.arrays import Array
from edged_export.data.samples import Samples, stack_outputs
from edged_export.data.survey import PartPicture
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.kinds import Namer, fair_sample, freeze_description, held_out_names, kinds_of
from edged_export.residuals import Residuals
from edged_export.stacker.features import cells_session
from edged_export.stacker.novelty import Novelty
from edged_export.stacker.presets import Preset
from edged_export.thresholds import median_and_spread

MAX_GOOD, MAX_DEFECTS = 200, 300


@dataclass(frozen=True)
class Naming:
    residuals: Residuals
    peaks: tuple[float, float] = 0, 1
    """The median and the spread of the heat's peak on good parts."""
    namer: Namer | None = None

    @classmethod
    def fit(
        cls, parts: Sequence[PartPicture], samples: Samples, preset: Preset, novelty: Novelty | None
    ) -> tuple[Self, list[str], dict[str, str | None]]:
        """Also gives the kinds, and by digest what each defect is called by a namer that has not seen it."""
        good = sorted((part for part in parts if not part.defective), key=lambda part: part.digest)[:MAX_GOOD]
        defects = fair_sample([part for part in parts if part.picture.is_named], MAX_DEFECTS)
        names, kinds = kinds_of(defects), [part.picture.kind for part in defects]
        session = cells_session(samples.view.spec, preset)
        outputs = samples.map(session, good + defects, "Learning the kinds")
        rows = stack_outputs(outputs, len(good) + len(defects))["cells"]
        naming = cls(Residuals.fit(rows[: len(good)], np.ones(rows.shape[1], bool)))
        if not defects:
            return naming, names, {}

        def describe(naming: Self, some: Array) -> dict[str, Array]:
            def nodes(graph: Graph, part: dict[str, str]) -> dict[str, str]:
                distances = novelty.freeze(graph, part["cells"])[1] if novelty else None
                return naming._freeze_description(graph, part["cells"], distances)

            return run_nodes(nodes, {"cells": some})

        median, spread = median_and_spread(describe(naming, rows[: len(good)])["peak"])
        naming = replace(naming, peaks=(median, max(spread, 0.05)))
        descriptions = describe(naming, rows[len(good) :])
        held_out = dict(zip((part.digest for part in defects), held_out_names(descriptions, kinds, names), strict=True))
        return replace(naming, namer=Namer.fit(descriptions, kinds, names)), names, held_out

    def freeze(self, graph: Graph, cells: str, distances: str | None) -> dict[str, str]:
        """`distances` is the novelty learner's map, if there is one."""
        return self.namer.freeze(graph, self._freeze_description(graph, cells, distances)) if self.namer else {}

    def _freeze_description(self, graph: Graph, cells: str, distances: str | None) -> dict[str, str]:
        residuals = self.residuals.freeze(graph, cells)
        heat = graph("Log", graph("Add", distances or graph.length(residuals), 1e-3))
        description = freeze_description(graph, residuals, graph.standardise(heat, *map(float, self.peaks)))
        return description | {"peak": graph("ReduceMax", heat, keepdims=0)}
