"""The memory branch: how far a patch is from the bank of good ones, and whether that difference looks like a defect."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.bank import Bank
from edged_export.fusion.features import Features, join, some_patches
from edged_export.fusion.perceptrons import Perceptron, fit_critic, freeze_critic
from edged_export.fusion.presets import Preset
from edged_export.fusion.synthetic_patches import SyntheticPatches

# A point's usual distance counts the overall one as this many patches, and is divided out to this power.
PRIOR_PATCHES, LOCAL_POWER = 5, 0.75


@dataclass(frozen=True)
class Memory:
    modalities: tuple[str, ...]
    bank: Bank
    usual: Array | None = None
    """For each point, how far the good patches near it tend to be, as a share of how far all are."""
    critic: Perceptron | None = None

    @classmethod
    def fit(
        cls,
        good: Features,
        modalities: tuple[str, ...],
        synthetic: SyntheticPatches | None,
        preset: Preset,
        rng: np.random.Generator,
    ) -> Self:
        if "place" in good:
            modalities = ("place", *modalities)
        features = join(good, modalities)
        widths = [good[name].shape[2] for name in modalities]
        strongest = np.concatenate([np.arange(width) < max(2, preset.search_share * width) for width in widths])
        size = max(1, min(preset.max_bank, int(preset.bank_share * features.shape[0] * features.shape[1])))
        bank = Bank.fit(
            features, good["owner"], size, np.flatnonzero(strongest), preset.neighbours, rng, rounded=preset.whiten
        )
        if synthetic is None:
            return cls(modalities, bank)
        visible = synthetic.colour_changed | ("shape" in modalities)
        normal = bank.explain(*some_patches(features, good["owner"], rng))
        defects = bank.explain(join(synthetic.features, modalities)[visible], synthetic.owners[visible])
        usual = _usual_distances(*normal, len(bank.points))
        for residuals, found in (normal, defects):
            residuals /= usual[found].mean(1, keepdims=True) ** LOCAL_POWER
        return cls(modalities, bank, usual, fit_critic(normal[0], defects[0], rng))

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        rows = graph("Concat", *(features[name] for name in self.modalities), axis=1)
        residuals, found = self.bank.freeze(graph, rows)
        if self.usual is not None:
            local = graph("ReduceMean", graph("Gather", self.usual, found), [1])
            residuals = graph("Mul", residuals, graph("Pow", local, -LOCAL_POWER))
        maps = {"memory": graph.length(residuals)}
        if self.critic:
            maps["critic"] = freeze_critic(graph, self.critic, residuals, maps["memory"])
        return maps


def _usual_distances(residuals: Array, found: Array, points: int) -> Array:
    """Edges and glints are never explained as well as a plain face, and would otherwise hide a defect on it."""
    distances = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) + 1e-6
    shares = np.repeat(distances / distances.mean(), found.shape[1])
    total, count = np.bincount(found.ravel(), shares, points), np.bincount(found.ravel(), minlength=points)
    return np.asarray((total + PRIOR_PATCHES) / (count + PRIOR_PATCHES), np.float32)
