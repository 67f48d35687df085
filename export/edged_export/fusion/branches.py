"""The branches that score patches. Each is fitted on good parts, and freezes to maps of [patches]."""

from dataclasses import dataclass
from itertools import permutations
from typing import Protocol, Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.bank import Bank
from edged_export.fusion.perceptrons import Perceptron, fit_critic, fit_mapper, freeze_critic, freeze_perceptron
from edged_export.fusion.presets import Preset
from edged_export.gaussian import CellGaussians, principal_axes

Features = dict[str, Array]
"""By modality (`colour`, `shape`, `tokens`), with the parts along the first axis."""

TRAINING_PATCHES = 80_000
# Running the Gaussians is bound by reading their matrices, one for each patch.
GAUSSIAN_WIDTH, MAX_GAUSSIAN_BYTES = 96, 160_000_000


class Branch(Protocol):
    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]: ...


@dataclass(frozen=True)
class Spoilt:
    """Patches that a synthetic defect changed: features [patches, width], and the part that each came from."""

    features: Features
    owners: Array
    colour_changed: Array


@dataclass(frozen=True)
class Memory:
    """The base: how far a patch is from the bank of good ones, and whether that difference looks like a defect."""

    modalities: tuple[str, ...]
    bank: Bank
    critic: Perceptron | None

    @classmethod
    def fit(
        cls,
        good: Features,
        modalities: tuple[str, ...],
        spoilt: Spoilt | None,
        preset: Preset,
        rng: np.random.Generator,
    ) -> Self:
        features = join(good, modalities)
        widths = [good[name].shape[2] for name in modalities]
        searched = np.concatenate([np.arange(width) < preset.search_share * width for width in widths]).nonzero()[0]
        size = max(1, min(preset.max_bank, int(preset.bank_share * features.shape[0] * features.shape[1])))
        bank = Bank.fit(features, size, searched, preset.neighbours, rng, rounded=preset.whiten)
        if spoilt is None:
            return cls(modalities, bank, None)
        visible = spoilt.colour_changed | ("shape" in modalities)
        defects = bank.residuals(join(spoilt.features, modalities)[visible], spoilt.owners[visible])
        return cls(modalities, bank, fit_critic(bank.residuals(*_some_patches(features, rng)), defects, rng))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        residuals = self.bank.freeze(graph, graph("Concat", *(features[name] for name in self.modalities), axis=1))
        maps = {"memory": graph.length(residuals)}
        if self.critic:
            maps["critic"] = freeze_critic(graph, self.critic, residuals, maps["memory"])
        return maps


@dataclass(frozen=True)
class Gaussian:
    """An auxiliary: what belongs at each place. It is strong where parts are aligned or the surface is even."""

    cells: CellGaussians

    @classmethod
    def fit(cls, good: Features) -> Self:
        parts, patches, _ = good["colour"].shape
        width = min(GAUSSIAN_WIDTH, int((MAX_GAUSSIAN_BYTES / 4 / patches) ** 0.5))
        # The fewer the parts, the more each place must borrow from the others.
        return cls(CellGaussians.fit(good["colour"][..., :width], shrinkage=8 / (8 + parts)))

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
        bank = Bank.fit(features, size, np.arange(features.shape[2]), 1, rng)
        return cls(bank, principal_axes(bank.residuals(*_some_patches(features, rng)), features.shape[2]))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        return {"auxiliary": graph.length(graph("MatMul", self.bank.freeze(graph, features["colour"]), self.whitening))}


@dataclass(frozen=True)
class CrossModal:
    """Two mappers predict geometry from colour and colour from geometry. A defect breaks their agreement."""

    mappers: dict[tuple[str, str], Perceptron]

    @classmethod
    def fit(cls, good: Features, rng: np.random.Generator) -> Self:
        rows, _ = _some_patches(join(good, ("colour", "shape")), rng)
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


def join(features: Features, modalities: tuple[str, ...]) -> Array:
    arrays = [features[name] for name in modalities]
    return np.concatenate(arrays, axis=-1) if len(arrays) > 1 else arrays[0]


def _some_patches(features: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows, and the part that each came from."""
    parts, patches = np.divmod(
        rng.permutation(features.shape[0] * features.shape[1])[:TRAINING_PATCHES], features.shape[1]
    )
    return features[parts, patches], parts
