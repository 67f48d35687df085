"""Fits one product's branches, and maps good parts that they were not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from edged.arrays import Array
from edged.model.manifest import GraphName
from edged.model.view import View
from edged.parallel import cores, ordered_map
from edged_export.data.samples import Samples, stack_outputs
from edged_export.data.survey import PartPicture
from edged_export.freezing.graph import Graph
from edged_export.freezing.running import run_nodes
from edged_export.fusion.absence import Absence
from edged_export.fusion.branches import Branch, CrossModal, Gaussian, Residual
from edged_export.fusion.dents import Dents
from edged_export.fusion.dinomaly import Dinomaly
from edged_export.fusion.encoders import Encoder
from edged_export.fusion.encoding import Encoded
from edged_export.fusion.features import Features, join, of_rows
from edged_export.fusion.memory import Memory
from edged_export.fusion.networks import torch_threads
from edged_export.fusion.presets import Preset
from edged_export.fusion.rule import Maps, scores
from edged_export.fusion.spots import Spots
from edged_export.fusion.strongest_rule import StrongestRule
from edged_export.fusion.synthetic_patches import SyntheticPatches
from edged_export.fusion.whole_picture import WholePicture
from edged_export.misfiled import find_misfiled
from edged_export.options import Options
from edged_export.progress import progress

# For all the fits that run at once, and what each takes beside the features.
MAX_FITTING_BYTES, FIT_BYTES = 1_700_000_000, 250_000_000
HELD_OUT_SHARE = 0.15
# The features that teaching needs.
KEPT = ("colour", "shape", "visible")

Paths = dict[GraphName, list[Branch]]


@dataclass(frozen=True)
class Product:
    samples: Samples
    encoder: Encoder
    paths: Paths
    good: list[PartPicture]
    """Fitted or calibrated on."""
    mapped: list[PartPicture]
    """Those that calibrate, and the reviewed ones."""
    unseen_maps: dict[GraphName, Maps]
    """For `mapped`, each from branches that never saw it."""
    features: Features
    """For `mapped`."""
    suspects: list[PartPicture]
    """Filed as good, and left out because they look defective."""

    @property
    def calibrating(self) -> Array:
        """Marks those of `mapped` that set the threshold."""
        return _may_calibrate(self.mapped)

    @cached_property
    def held_out(self) -> dict[GraphName, Maps]:
        """The maps of the calibrating parts."""
        return {path: of_rows(maps, self.calibrating) for path, maps in self.unseen_maps.items()}

    def modalities(self, path: GraphName) -> tuple[str, ...]:
        return ("colour", "shape") if path == "main" and self.encoder.spec.geometry else ("colour",)

    def freeze_features(self, graph: Graph, path: GraphName) -> dict[str, str]:
        return self.encoder.freeze(graph, geometry="shape" in self.modalities(path))

    def freeze_maps(self, graph: Graph, path: GraphName, features: dict[str, str]) -> dict[str, str]:
        return _freeze_branches(self.paths[path], graph, features)

    def encode(self, parts: Sequence[PartPicture]) -> Features:
        return stack_outputs(self.samples.map(self.encoder.session(), parts, "Mapping"), len(parts))

    def maps(self, path: GraphName, features: Features) -> Maps:
        return _map_features({path: self.paths[path]}, features)[path]


def fit_product(good: Sequence[PartPicture], view: View, preset: Preset, options: Options) -> Product:
    # Sums round differently on more threads, and the model must not depend on the machine's size.
    with threadpool_limits(1, "blas"), torch_threads(1):
        torch.manual_seed(options.seed)
        encoded = Encoded.of(good, Samples(view), preset, options)
        fitting = _Fitting(encoded, preset, options.seed)
        return fitting.product(np.empty(0, int) if preset.bounded_rule else fitting.misfiled())


class _Fitting:
    """Parts are known by their index into the encoded ones."""

    def __init__(self, encoded: Encoded, preset: Preset, seed: int) -> None:
        self._encoded, self._preset, self._seed = encoded, preset, seed
        self._folds = _calibration_folds(encoded.parts, preset)
        self._mapped = np.concatenate(self._folds)
        self._last_fold: Paths = {}
        self._held_out: dict[frozenset[int], dict[GraphName, Maps]] = {}

    def cross_fit(self, left_out: Array) -> dict[GraphName, Maps]:
        """The maps of the parts in the folds, each from branches fitted on the other folds, less those `left_out`."""
        if len(self._folds) == 1:  # its parts are in no fit anyway, and a second fit would not be the one that ships
            left_out = np.empty(0, int)
        if (key := frozenset(left_out.tolist())) not in self._held_out:
            self._held_out[key] = self._cross_fit(left_out)
        return self._held_out[key]

    def _cross_fit(self, left_out: Array) -> dict[GraphName, Maps]:
        def fit(number: int) -> dict[GraphName, Maps]:
            self._last_fold = paths = self._fit(np.union1d(self._folds[number], left_out), number)
            return _map_features(paths, of_rows(self._encoded.features, self._folds[number]))

        # Each fit has two copies of the features.
        at_once = max(1, min(cores(), MAX_FITTING_BYTES // (FIT_BYTES + 2 * self._encoded.nbytes)))
        fits = ordered_map(fit, range(len(self._folds)), at_once)
        pieces = list(progress(fits, "Fitting and calibrating", len(self._folds)))
        return {
            path: {name: np.concatenate([piece[path][name] for piece in pieces]) for name in maps}
            for path, maps in pieces[0].items()
        }

    def misfiled(self) -> Array:
        encoder, ordinary = self._encoded.encoder, _may_calibrate(self._encoded.parts)[self._mapped]
        calibrating = self._mapped[ordinary]

        def scores_without(left_out: Array) -> Array:
            maps = of_rows(self.cross_fit(calibrating[left_out])["main"], ordinary)
            return scores(StrongestRule.fit([maps], encoder.grid, encoder.on_part), maps)

        return np.asarray(calibrating[find_misfiled(scores_without, len(calibrating))])

    def product(self, misfiled: Array) -> Product:
        """The `misfiled` enter neither the branches nor the calibration."""
        encoded, held_out = self._encoded, self.cross_fit(misfiled)
        # With one fold, the branches that were calibrated are the ones that ship.
        paths = self._fit(misfiled, len(self._folds)) if len(self._folds) > 1 else self._last_fold
        one_part = {name: values[0].astype(np.float32) for name, values in encoded.features.items()}
        for memory in (branch for path in paths.values() for branch in path if isinstance(branch, Memory)):
            memory.bank.require_parity(join(one_part, memory.modalities))
        kept = ~np.isin(self._mapped, misfiled)
        return Product(
            encoded.samples,
            encoded.encoder,
            paths,
            good=encoded.parts,
            mapped=[encoded.parts[at] for at in self._mapped[kept]],
            unseen_maps={path: of_rows(maps, kept) for path, maps in held_out.items()},
            features={name: values[self._mapped[kept]] for name, values in encoded.features.items() if name in KEPT},
            suspects=[encoded.parts[at] for at in misfiled],
        )

    def _fit(self, left_out: Array, number: int) -> Paths:
        encoded = self._encoded
        parts = np.setdiff1d(np.arange(len(encoded.parts)), left_out)
        synthetic = encoded.synthetic.of_parts(parts) if encoded.synthetic else None
        rng = np.random.default_rng([self._seed, number])
        return _fit_paths(encoded.with_copies(parts), synthetic, encoded.encoder, self._preset, rng)


def _may_calibrate(good: Sequence[PartPicture]) -> Array:
    """Reviewed parts were picked out for their odd scores."""
    return np.array([part.picture.split != "reviewed" for part in good])


def _calibration_folds(good: Sequence[PartPicture], preset: Preset) -> list[Array]:
    ordinary, reviewed = np.flatnonzero(_may_calibrate(good)), np.flatnonzero(~_may_calibrate(good))
    if preset.folds == 1:
        return [ordinary[: max(2, round(HELD_OUT_SHARE * len(ordinary)))]]
    # Reviewed parts are dealt out too, so that teaching sees what a new part like them would score.
    folds = np.array_split(ordinary, min(preset.folds, len(ordinary)))
    return [np.append(fold, reviewed[number :: len(folds)]) for number, fold in enumerate(folds)]


def _fit_paths(
    good: Features, synthetic: SyntheticPatches | None, encoder: Encoder, preset: Preset, rng: np.random.Generator
) -> Paths:
    auxiliary: Branch
    match preset.auxiliary:
        case "dinomaly":
            with torch_threads(cores()):
                auxiliary = Dinomaly.fit(good["tokens"], encoder, preset.steps)
        case "residual":
            auxiliary = Residual.fit(good, preset, rng)
        case _:
            auxiliary = Gaussian.fit(good, encoder.grid)
    beside_memory: list[Branch] = [auxiliary]
    if not preset.bounded_rule:
        beside_memory.append(WholePicture.fit(good, encoder.grid, encoder.on_part))
        beside_memory.append(Absence.fit(good) if encoder.spec.locator else Spots.fit(good))
    colour = [Memory.fit(good, ("colour",), synthetic, preset, rng), *beside_memory]
    if "shape" not in good:
        return {"main": colour}
    joint = Memory.fit(good, ("colour", "shape"), synthetic, preset, rng)
    on_geometry = CrossModal.fit(good, rng) if preset.bounded_rule else Dents.fit(good, rng)
    return {"main": [joint, *beside_memory, on_geometry], "colour_only": colour}


def _map_features(paths: Paths, features: Features) -> dict[GraphName, Maps]:
    """Through the nodes that would ship, so that the threshold comes from the graph's own arithmetic."""
    features = {name: values for name, values in features.items() if name != "owner"}
    return {
        path: run_nodes(partial(_freeze_branches, branches), features, on_every_core=True)
        for path, branches in paths.items()
    }


def _freeze_branches(branches: Sequence[Branch], graph: Graph, features: dict[str, str]) -> dict[str, str]:
    maps = {name: value for branch in branches for name, value in branch.freeze(graph, features).items()}
    return maps | {name: value for name, value in features.items() if name == "visible"}
