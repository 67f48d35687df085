"""All that was taught, as the last steps of the graph: filters raise the map, allowances lower it, and a name."""

from dataclasses import dataclass, field

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.features import Features
from edged_export.fusion.rule import Scale
from edged_export.fusion.teaching.allowances import Allowances
from edged_export.fusion.teaching.filters import Filters
from edged_export.kinds import Namer, freeze_description
from edged_export.residuals import Residuals

# Beyond about this many spreads a response counts by its logarithm, as the branches' distances do.
LINEAR_UP_TO = 8.0


@dataclass(frozen=True)
class Lesson:
    """Its nodes take a part's `rows` of features, the rule's `heat` [patches], and `visible` if there is any."""

    residuals: Residuals
    heat_scale: Scale
    """Of the peaks of good parts' maps."""
    filters: Filters | None = None
    response_scale: Scale = field(default_factory=Scale)
    """Where a response begins to count, and the spread of its peaks on good parts that it was not fitted on."""
    weight: float = 0
    allowances: Allowances | None = None
    namer: Namer | None = None

    @property
    def changes_scores(self) -> bool:
        return bool((self.filters and self.weight) or self.allowances)

    def freeze(self, graph: Graph, part: dict[str, str]) -> dict[str, str]:
        """The new `heat`, the description of its worst place, and the namer's votes."""
        residuals, heat = self.residuals.freeze(graph, part["rows"]), part["heat"]
        if self.filters and self.weight:
            heat = self.freeze_raised(graph, heat, self.filters.freeze(graph, residuals, part.get("visible")))
        if self.allowances:
            heat = self.allowances.freeze(graph, residuals, heat)
        description = freeze_description(graph, residuals, graph.standardise(heat, *self.heat_scale))
        return {"heat": heat, **description, **(self.namer.freeze(graph, description) if self.namer else {})}

    def freeze_raised(self, graph: Graph, heat: str, response: str) -> str:
        """Only ever upward: a defect that is like none of the taught ones must not be argued away."""
        excess = graph("Relu", graph.standardise(response, *self.response_scale))
        tamed = graph("Log", graph("Add", graph("Div", excess, LINEAR_UP_TO), 1.0))
        return graph("Add", heat, graph("Mul", tamed, self.weight * LINEAR_UP_TO))

    def heat(self, parts: Features) -> Array:
        return run_nodes(self.freeze, parts)["heat"] if len(parts["heat"]) else parts["heat"]
