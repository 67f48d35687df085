"""Fits one product's branches, and maps good parts that they were not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from edged.arrays import Array
from edged.model.manifest import GraphName
from edged.model.session import Session
from edged.parallel import cores, ordered_map
from edged_export.data.framing import choose_view
from edged_export.data.samples import Samples, stack_outputs
from edged_export.data.survey import Part
from edged_export.freezing.graph import Graph
from edged_export.fusion.branches import Branch, CrossModal, Gaussian, Residual
from edged_export.fusion.dinomaly import Dinomaly
from edged_export.fusion.encoders import Encoder
from edged_export.fusion.features import Features, join
from edged_export.fusion.memory import Memory
from edged_export.fusion.networks import torch_threads
from edged_export.fusion.presets import Preset
from edged_export.fusion.rule import Maps
from edged_export.fusion.selection import Selection
from edged_export.fusion.spoiling import Spoilt
from edged_export.options import Options
from edged_export.progress import note, progress

# Features are kept as float16 for this many parts and bytes at most. More good parts add little.
MAX_PARTS, MAX_FEATURE_BYTES = 1000, 1_200_000_000
# For all the fits that run at once, and what each takes beside the features.
MAX_FITTING_BYTES, FIT_BYTES = 1_700_000_000, 250_000_000
REDUCTION_PATCHES = 30_000
HELD_OUT_SHARE = 0.15

Paths = dict[GraphName, list[Branch]]


@dataclass(frozen=True)
class Product:
    samples: Samples
    encoder: Encoder
    paths: Paths
    good: list[Part]
    """Fitted or calibrated on."""
    calibrated_on: list[Part]
    held_out: dict[GraphName, Maps]
    """For `calibrated_on`, each from branches that never saw it."""

    def freeze_maps(self, graph: Graph, path: GraphName) -> dict[str, str]:
        geometry = path == "main" and self.encoder.spec.geometry is not None
        return _freeze_branches(graph, self.paths[path], self.encoder.freeze(graph, geometry=geometry))

    def maps(self, path: GraphName, parts: Sequence[Part]) -> Maps:
        graph = Graph()
        return stack_outputs(
            self.samples.map(Session(graph.serialise(self.freeze_maps(graph, path))), parts, "Mapping"),
            len(parts),
        )


def fit_product(selection: Selection, preset: Preset, options: Options) -> Product:
    # Sums round differently on more threads, and the model must not depend on the machine's size.
    with threadpool_limits(1, "blas"), torch_threads(1):
        return _fit_product(selection, preset, options)


def _fit_product(selection: Selection, preset: Preset, options: Options) -> Product:
    rng = np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    view = choose_view(selection.good, options, side=preset.side, step=16, square=preset.square, grey=False)
    samples = Samples(view)
    good = selection.good
    encoder = Encoder.load(view.spec, preset, options.tiles, options.weights)
    first = good[: max(2, REDUCTION_PATCHES // (encoder.grid[0] * encoder.grid[1]))]
    encoder = encoder.fitted(list(samples.map(lambda sample: sample, first, "Fitting the reduction")), preset, rng)

    session = encoder.session()
    part_bytes = 2 * sum(values.size for values in session(samples.one(good[0])).values())
    if len(good) > (room := max(10, min(MAX_PARTS, MAX_FEATURE_BYTES // part_bytes))):
        note(f"Fitting on {room} of the {len(good)} good pictures; the rest measure the false-reject rate")
        reviewed = sum(part.picture.split == "reviewed" for part in good)
        good = good[max(0, reviewed - room // 2) :][:room]  # leaving enough ordinary parts to calibrate on
    features = stack_outputs(samples.map(session, good, "Encoding"), len(good), np.float16)
    spoilt = Spoilt.make(samples, encoder, session, good, options.seed) if preset.critic else None

    def fit(job: tuple[Array, np.random.Generator]) -> tuple[Paths, dict[GraphName, Maps]]:
        left_out, own_rng = job
        rows = np.setdiff1d(np.arange(len(good)), left_out)
        own = {name: values[rows] for name, values in features.items()}
        paths = _fit_paths(own, spoilt and spoilt.of_parts(rows), encoder, preset, own_rng)
        return paths, _map_features(paths, features, left_out) if len(left_out) else {}

    # Cross-fitting ends with a fit that leaves nothing out. The last fit is the one that ships.
    folds = _calibration_folds(good, preset)
    left_out = folds + [np.empty(0, int)] * (preset.folds > 1)
    # One more than the cores fills the gaps that the GIL leaves. Each has two copies of the features.
    at_once = max(1, min(cores() + 1, MAX_FITTING_BYTES // (FIT_BYTES + 2 * part_bytes * len(good))))
    fits = ordered_map(fit, zip(left_out, rng.spawn(len(left_out)), strict=True), at_once)
    fitted, pieces = zip(*progress(fits, "Fitting and calibrating", len(left_out)), strict=True)
    paths, pieces = fitted[-1], pieces[: len(folds)]
    one_part = {name: values[0].astype(np.float32) for name, values in features.items()}
    for memory in (branch for path in paths.values() for branch in path if isinstance(branch, Memory)):
        memory.bank.require_parity(join(one_part, memory.modalities))
    held_out = {
        path: {name: np.concatenate([piece[path][name] for piece in pieces]) for name in pieces[0][path]}
        for path in paths
    }
    return Product(samples, encoder, paths, good, [good[row] for row in np.concatenate(folds)], held_out)


def _calibration_folds(good: Sequence[Part], preset: Preset) -> list[Array]:
    # Reviewed parts were picked out for their odd scores, so they are always fitted and never calibrate.
    ordinary = np.flatnonzero([part.picture.split != "reviewed" for part in good])
    if preset.folds > 1:
        return np.array_split(ordinary, preset.folds)
    return [ordinary[: max(2, round(HELD_OUT_SHARE * len(ordinary)))]]


def _fit_paths(
    good: Features, spoilt: Spoilt | None, encoder: Encoder, preset: Preset, rng: np.random.Generator
) -> Paths:
    auxiliary: Branch
    match preset.auxiliary:
        case "dinomaly":
            with torch_threads(cores()):
                auxiliary = Dinomaly.fit(good["tokens"], encoder, preset.steps)
        case "residual":
            auxiliary = Residual.fit(good, preset, rng)
        case _:
            auxiliary = Gaussian.fit(good)
    colour: list[Branch] = [Memory.fit(good, ("colour",), spoilt, preset, rng), auxiliary]
    if "shape" not in good:
        return {"main": colour}
    joint = Memory.fit(good, ("colour", "shape"), spoilt, preset, rng)
    return {"main": [joint, auxiliary, CrossModal.fit(good, rng)], "colour_only": colour}


def _map_features(paths: Paths, features: Features, rows: Array) -> dict[GraphName, Maps]:
    """Through the nodes that would ship, so that the threshold comes from the graph's own arithmetic."""
    found = {}
    for path, branches in paths.items():
        graph = Graph()
        ports = {name: graph.input(name, np.float32, values.shape[1:]) for name, values in features.items()}
        session = Session(graph.serialise(_freeze_branches(graph, branches, ports)))
        inputs = ({name: values[row].astype(np.float32) for name, values in features.items()} for row in rows)
        found[path] = stack_outputs(ordered_map(session, inputs), len(rows))
    return found


def _freeze_branches(graph: Graph, branches: Sequence[Branch], features: dict[str, str]) -> dict[str, str]:
    return {name: value for branch in branches for name, value in branch.freeze(graph, features).items()}
