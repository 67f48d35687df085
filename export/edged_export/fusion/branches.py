"""The branches that score patches. Each is fitted on good parts, and freezes to maps of [patches]."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.bank import Bank
from edged_export.fusion.networks import batch, device, freeze_perceptron, optimise, perceptron
from edged_export.fusion.presets import Preset
from edged_export.gaussian import CellGaussians, principal_axes

Features = dict[str, Array]
"""By modality (`colour`, `shape`, `tokens`), with the parts along the first axis."""

TRAINING_PATCHES = 80_000
CRITIC_STEPS, MAPPER_STEPS = 1200, 400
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
    critic: nn.Sequential | None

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
        bank = Bank.fit(features, size, searched, preset.neighbours, rng)
        if spoilt is None:
            return cls(modalities, bank, None)
        visible = spoilt.colour_changed | ("shape" in modalities)
        defects = bank.residuals(join(spoilt.features, modalities)[visible], spoilt.owners[visible])
        return cls(modalities, bank, _fit_critic(bank.residuals(*_some_patches(features, rng)), defects))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        residuals = self.bank.freeze(graph, graph("Concat", *(features[name] for name in self.modalities), axis=1))
        maps = {"memory": graph.length(residuals)}
        if self.critic:
            rows = graph("Concat", residuals, graph("Unsqueeze", graph("Mul", maps["memory"], 0.25), [1]), axis=1)
            maps["critic"] = graph("Reshape", freeze_perceptron(graph, self.critic, rows), [-1])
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

    mappers: dict[tuple[str, str], nn.Sequential]

    @classmethod
    def fit(cls, good: Features, rng: np.random.Generator) -> Self:
        rows, _ = _some_patches(join(good, ("colour", "shape")), rng)
        halves = torch.from_numpy(rows).float().tensor_split([good["colour"].shape[2]], dim=1)
        colour, shape = (functional.normalize(half).to(device()) for half in halves)
        return cls({("colour", "shape"): _fit_mapper(colour, shape), ("shape", "colour"): _fit_mapper(shape, colour)})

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
    return np.concatenate([features[name] for name in modalities], axis=-1)


def _some_patches(features: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows, and the part that each came from."""
    parts, patches = np.divmod(
        rng.permutation(features.shape[0] * features.shape[1])[:TRAINING_PATCHES], features.shape[1]
    )
    return features[parts, patches], parts


def _fit_critic(good: Array, defects: Array) -> nn.Sequential:
    """It sees only residuals, never the features, so it cannot learn the synthetic defects by heart."""
    negatives, positives = (
        torch.from_numpy(np.c_[rows, np.linalg.norm(rows, axis=1) / 4]).to(device()) for rows in (good, defects)
    )
    # A picture's score is its worst patch, so the good patches that the bank explains worst matter most.
    hardest = negatives[negatives[:, -1].topk(len(negatives) // 20 + 1).indices]
    critic = perceptron([negatives.shape[1], 128, 64, 1], dropout=0.25).to(device())
    targets = torch.cat([torch.full((128,), 0.98), torch.zeros(384)]).to(device())

    def loss() -> Tensor:
        rows = torch.cat([batch(positives, 128), batch(hardest, 96), batch(negatives, 288)])
        return functional.binary_cross_entropy_with_logits(critic(rows)[:, 0], targets)

    optimise(critic, loss, min(CRITIC_STEPS, 100 + len(positives) // 4), decay=0.1)
    return critic


def _fit_mapper(source: Tensor, target: Tensor) -> nn.Sequential:
    hidden = (source.shape[1] + target.shape[1]) * 2 // 3
    mapper = perceptron([source.shape[1], hidden, hidden, target.shape[1]]).to(device())
    pairs = torch.cat([source, target], 1)

    def loss() -> Tensor:
        given, wanted = batch(pairs, 256).tensor_split([source.shape[1]], dim=1)
        return 1 - functional.cosine_similarity(mapper(given), wanted).mean()

    optimise(mapper, loss, MAPPER_STEPS, decay=0.01)
    return mapper
