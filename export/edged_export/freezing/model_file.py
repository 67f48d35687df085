"""What a method hands over when it has been fitted, and the model file made of that."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.errors import EdgedError
from edged.model.archive import TRAINING_RECORD, Archive, graph_member, pack, probe_member
from edged.model.manifest import Calibration, GraphName, GraphSpec, Manifest
from edged.model.moving import GoodScores
from edged.model.session import Session
from edged.model.tray import Tray
from edged.model.view import whole_seen
from edged.model.view_files import TRAY_FOLDER, view_members
from edged_export.data.samples import Samples
from edged_export.data.survey import PartPicture
from edged_export.framing.millimetres import millimetres
from edged_export.options import Options


@dataclass(frozen=True)
class FrozenGraph:
    onnx: bytes
    calibration: Calibration
    good_scores: GoodScores


@dataclass(frozen=True)
class Trained:
    samples: Samples
    graphs: dict[GraphName, FrozenGraph]
    used: list[PartPicture]
    """Every part that was fitted or calibrated on."""
    probes: list[PartPicture]
    record: dict[str, Any] = field(default_factory=dict)
    """What the report shows of the training."""
    weights: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    tray: Tray | None = None


def require_parity(frozen: Array, fitted: Array, tolerance: float) -> None:
    """The graph must agree with the fitted model on the worst row, not on average."""
    gaps = np.abs(frozen - fitted)
    if not (gaps <= tolerance).all():
        worst = int(np.argmax(gaps))
        raise EdgedError(
            f"export failed: the graph scores {frozen[worst]:.7g} where the fitted model scores {fitted[worst]:.7g}"
        )


def assemble(name: str, trained: Trained, options: Options) -> Archive:
    view = trained.samples.view
    probes = [trained.samples.one(part) | {"seen": whole_seen(view.spec)} for part in trained.probes]
    members = {graph_member(graph): frozen.onnx for graph, frozen in trained.graphs.items()}
    for index, probe in enumerate(probes):
        members |= {probe_member(index, port): array.tobytes() for port, array in probe.items() if port != "seen"}
    members |= view_members(view) | (view_members(trained.tray.view, TRAY_FOLDER) if trained.tray else {})
    used = sorted({digest for part in trained.used for digest in (part.source.digest, part.source.colour_digest)})
    good_scores = {graph: frozen.good_scores.model_dump() for graph, frozen in trained.graphs.items()}
    record = {"used": used, "good_scores": good_scores, **trained.record}
    members[TRAINING_RECORD] = json.dumps(record, allow_nan=False).encode()
    manifest = Manifest(
        name=name,
        method=options.method,
        preset=options.preset,
        seed=options.seed,
        weights=trained.weights,
        kinds=trained.kinds,
        input=view.spec,
        tray=trained.tray.spec if trained.tray else None,
        millimetres=millimetres(view.spec, options),
        health=trained.samples.health_spec(),
        graphs={graph: _graph_spec(frozen, probes) for graph, frozen in trained.graphs.items()},
        figures={},
    )
    return pack(manifest, members)


def _graph_spec(frozen: FrozenGraph, probes: Sequence[dict[str, Array]]) -> GraphSpec:
    session = Session(frozen.onnx)
    return GraphSpec(calibration=frozen.calibration, probe_scores=[session(p)["score"].item() for p in probes])
