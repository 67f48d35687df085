"""A loaded model: a frame in, a finding out. Whatever is unknown is `not_inspected`."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.model import health
from edged.model.archive import IGNORE_MASK, Archive, graph_member, load_archive, probe_member
from edged.model.heat import Heat, Region
from edged.model.manifest import GraphName
from edged.model.session import Session
from edged.model.view import Sample, View, significant_bits
from edged.pictures.finding import find_geometry
from edged.pictures.frame import Frame
from edged.pictures.reading import decode_pixels, read_frame

Outcome = Literal["pass", "fail", "not_inspected"]
GEOMETRY_MISSING = "geometry missing"
BRANCH = "branch/"
# How far a probe may move between processors, as a share of the spread of good parts' scores.
PROBE_TOLERANCE = 0.02


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Outcome
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    branches: dict[str, float] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    colour_only: bool = False
    heat: Heat | None = None

    def fields(self) -> dict[str, object]:
        """What `edged score --json` and a verdict message say of it."""
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "score": self.score,
            "threshold": self.threshold,
            "branches": self.branches,
            "regions": self.regions,
            "colour_only": self.colour_only,
        }


class Inspector:
    """Loading reruns the model's probes, which also warms it up."""

    def __init__(self, archive: Archive, *, colour_only: bool = False, threads: int = 1) -> None:
        """`colour_only` allows a frame without geometry to be judged by its colour."""
        self.manifest = archive.manifest
        self.identity = archive.identity
        if "main" not in self.manifest.graphs:
            raise BadInput("the model file has no main graph")
        self.calibration = self.manifest.graphs["main"].calibration
        self.view = View(self.manifest.input, _ignore_mask(archive))
        self._inspected = inspected_mask(self.view)
        self._sessions = {
            name: Session(archive.member(graph_member(name)), threads)
            for name in self.manifest.graphs
            if name == "main" or colour_only
        }
        self.probe_ms = math.inf
        """The quickest probe: a first idea of this PC's speed."""
        for name in self._sessions:
            self._probe(name, archive)

    @classmethod
    def load(cls, path: Path, *, colour_only: bool = False, threads: int = 1) -> Self:
        archive = load_archive(path)
        with naming(path):
            return cls(archive, colour_only=colour_only, threads=threads)

    @property
    def needs_geometry(self) -> bool:
        return self.manifest.input.geometry is not None

    def refusal(self, reason: str) -> Finding:
        return Finding("not_inspected", reason, threshold=self.calibration.threshold)

    def inspect_file(self, path: Path) -> tuple[Frame | None, Finding]:
        try:
            frame = read_frame(path, find_geometry(path) if self.needs_geometry else None)
        except BadInput as error:
            return None, self.refusal(f"unreadable: {error}")
        return frame, self.inspect(frame)

    def inspect(self, frame: Frame) -> Finding:
        name: GraphName = "colour_only" if self.needs_geometry and frame.depth is None else "main"
        if name not in self._sessions:
            return self.refusal(GEOMETRY_MISSING)
        try:
            sample = self.view.sample(frame)
        except BadInput as error:
            return self.refusal(str(error))
        if reason := health.complaint(health.measure(sample["pixels"], self._inspected), self.manifest.health):
            used, bits = significant_bits(frame.pixels), self.manifest.input.bits
            if frame.pixels.itemsize > 1 and used < bits:
                reason += f"; the frame uses {used} bits, and the model reads it as {bits} (see train --bits)"
            return self.refusal(reason)
        return self._judge(name, self._sessions[name](sample), frame)

    def _judge(self, name: GraphName, outputs: dict[str, Array], frame: Frame) -> Finding:
        calibration = self.manifest.graphs[name].calibration
        score = outputs["score"].item()
        branches = {k.removeprefix(BRANCH): v.item() for k, v in outputs.items() if k.startswith(BRANCH)}
        # ONNX's maximum and top-k may skip a NaN, so the score alone does not show one.
        if not math.isfinite(score + sum(branches.values()) + float(np.sum(outputs.get("map", 0)))):
            return self.refusal("invalid score: the model gave NaN or infinity")
        heat = None
        if "map" in outputs and calibration.map_threshold is not None:
            heat = Heat(outputs["map"], self.view.box(*frame.size), calibration.map_threshold)
        failed = score > calibration.threshold
        return Finding(
            "fail" if failed else "pass",
            score=score,
            threshold=calibration.threshold,
            branches=branches,
            regions=heat.regions() if heat and failed else [],
            colour_only=name == "colour_only",
            heat=heat,
        )

    def _probe(self, name: GraphName, archive: Archive) -> None:
        spec, session = self.manifest.graphs[name], self._sessions[name]
        for index, expected in enumerate(spec.probe_scores):
            started = time.perf_counter()
            try:
                score = session(probe_sample(archive, index))["score"].item()
            except Exception as error:  # ONNX Runtime's errors share no base class
                raise BadInput(f"probe {index} does not run: {str(error)[:300]}") from None
            if name == "main":
                self.probe_ms = min(self.probe_ms, 1000 * (time.perf_counter() - started))
            if not abs(score - expected) <= PROBE_TOLERANCE * spec.calibration.good_spread + 1e-3 * abs(expected):
                raise BadInput(f"probe {index} scores {score:.6g} on this PC and {expected:.6g} at export")


def probe_sample(archive: Archive, index: int) -> Sample:
    spec = archive.manifest.input
    pixels = np.frombuffer(archive.member(probe_member(index, "pixels")), np.uint8)
    sample: Sample = {"pixels": pixels.reshape(spec.height, spec.width, spec.channels)}
    if spec.geometry:
        geometry = np.frombuffer(archive.member(probe_member(index, "geometry")), "<f4")
        sample["geometry"] = geometry.reshape(spec.height, spec.width)
    return sample


def inspected_mask(view: View) -> Array | None:
    """The pixels that image health looks at: clear of the ignore mask and of its always-sharp edge."""
    if view.ignored is None:
        return None
    return cv2.erode((~view.ignored).view(np.uint8) * np.uint8(255), np.ones((9, 9), np.uint8))


def _ignore_mask(archive: Archive) -> Array | None:
    if IGNORE_MASK not in archive.members:
        return None
    mask = decode_pixels(archive.member(IGNORE_MASK))
    if mask.shape != (archive.manifest.input.height, archive.manifest.input.width):
        raise BadInput("the ignore mask is not of the model's size")
    return mask > 0
