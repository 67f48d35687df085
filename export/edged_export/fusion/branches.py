"""The light branches beside the memory. Each is fitted on good parts, and freezes to maps of [patches]."""

from dataclasses import dataclass
from itertools import permutations
from typing import Protocol, Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.bank import Bank
from edged_export.fusion.features import Features, join, some_patches
from edged_export.fusion.perceptrons import Perceptron, fit_mapper, freeze_perceptron
from edged_export.fusion.presets import Preset
from edged_export.gaussian import CellGaussians, principal_axes, squares_of

# Running the Gaussians is bound by reading their matrices, so a square of this many patches a side shares one.
SHARING_SIDE = 2
GAUSSIAN_WIDTH, MAX_GAUSSIAN_BYTES = 128, 160_000_000
# Each place borrows from the others as much as from this many pictures of its own.
PRIOR_PICTURES = 40


class Branch(Protocol):
    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]: ...


@dataclass(frozen=True)
class Gaussian:
    """An auxiliary: what belongs at each place. It is strong where parts are aligned or the surface is even."""

    cells: CellGaussians

    @classmethod
    def fit(cls, good: Features, grid: tuple[int, int]) -> Self:
        squares = squares_of(grid, SHARING_SIDE)
        width = min(GAUSSIAN_WIDTH, int((MAX_GAUSSIAN_BYTES / 4 / len(squares)) ** 0.5))
        shrinkage = PRIOR_PICTURES / (PRIOR_PICTURES + len(good["colour"]))
        return cls(CellGaussians.fit(good["colour"][..., :width], squares, shrinkage))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        strongest = graph("Slice", features["colour"], [0], [self.cells.mean.shape[1]], [1])
        return {"auxiliary": self.cells.freeze(graph, strongest)}


@dataclass(frozen=True)
class Residual:
    """An auxiliary after ResAD: residuals to the nearest good feature, scored by one Gaussian in place of its flow."""

    bank: Bank
    whitening: Array

    @classmethod
    def fit(cls, good: Features, preset: Preset, rng: np.random.Generator) -> Self:
        features = good["colour"]
        size = max(1, min(preset.max_bank, features.shape[0] * features.shape[1] // 10))
        bank = Bank.fit(features, good["owner"], size, np.arange(features.shape[2]), 1, rng)
        return cls(
            bank, principal_axes(bank.explain(*some_patches(features, good["owner"], rng))[0], features.shape[2])
        )

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        residuals, _ = self.bank.freeze(graph, features["colour"])
        return {"auxiliary": graph.length(graph("MatMul", residuals, self.whitening))}


@dataclass(frozen=True)
class CrossModal:
    """Two mappers predict geometry from colour and colour from geometry. A defect breaks their agreement."""

    mappers: dict[tuple[str, str], Perceptron]

    @classmethod
    def fit(cls, good: Features, rng: np.random.Generator) -> Self:
        rows, _ = some_patches(join(good, ("colour", "shape")), good["owner"], rng)
        halves = dict(zip(("colour", "shape"), np.hsplit(rows, [good["colour"].shape[2]]), strict=True))
        return cls({pair: fit_mapper(halves[pair[0]], halves[pair[1]], rng) for pair in permutations(halves, 2)})

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        def unit(rows: str) -> str:
            return graph("Div", rows, graph("Unsqueeze", graph("Add", graph.length(rows), 1e-9), [1]))

        units = {name: unit(features[name]) for name in ("colour", "shape")}
        errors = [
            graph.length(graph("Sub", unit(freeze_perceptron(graph, mapper, units[source])), units[target]))
            for (source, target), mapper in self.mappers.items()
        ]
        return {"cross": graph("Mul", graph("Add", *errors), 0.5)}
