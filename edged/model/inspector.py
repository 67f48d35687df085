"""A loaded model: a frame in, a finding out. Whatever is unknown is `not_inspected`."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from edged.arrays import Array
from edged.codes import Code, Refusal, UnfitFrame
from edged.errors import BadInput, naming
from edged.model import health
from edged.model.archive import Archive, graph_member, load_archive, probe_member
from edged.model.finding import Finding
from edged.model.heat import Heat, UnplacedHeat
from edged.model.kinds import KINDS, MISSING, likeliest_kind
from edged.model.locating.locator import Flaw
from edged.model.manifest import GraphName
from edged.model.measuring import measured
from edged.model.missing import is_missing
from edged.model.pixels import significant_bits
from edged.model.session import Session
from edged.model.tray import cut_pocket, join_pockets
from edged.model.view import Crop, Sample, View, whole_seen
from edged.model.view_files import load_tray, load_view
from edged.pictures.finding import find_geometry
from edged.pictures.frame import Frame
from edged.pictures.reading import read_frame

BRANCH = "branch/"
# How far a probe may move between processors, as a share of the spread of good parts' scores.
PROBE_TOLERANCE = 0.02


class Inspector:
    """Loading reruns the model's probes, which also warms it up."""

    def __init__(self, archive: Archive, *, colour_only: bool = False, threads: int = 1) -> None:
        """`colour_only` allows a frame without geometry to be judged by its colour."""
        self.manifest = archive.manifest
        self.identity = archive.identity
        self.calibration = self.manifest.graphs["main"].calibration
        self.view, self.tray = load_view(archive), load_tray(archive)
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

    @property
    def frame_ms(self) -> float:
        """The least that a whole frame can take."""
        return self.probe_ms * (len(self.tray.spec.centres) if self.tray else 1)

    def inspect_file(self, path: Path) -> tuple[Frame | None, Finding]:
        try:
            frame = read_frame(path, find_geometry(path) if self.needs_geometry else None)
        except BadInput as error:
            return None, self._refused(Code.UNREADABLE, f"unreadable: {error}")
        return frame, self.inspect(frame)

    def require_fit(self, frame: Frame) -> None:
        """Raises UnfitFrame."""
        self.view.look(cut_pocket(frame, self.tray.pockets(frame)[0][0]) if self.tray else frame)

    def inspect(self, frame: Frame) -> Finding:
        if self.tray is None:
            return self._inspect_part(frame)
        try:
            boxes, pose = self.tray.pockets(frame)
        except UnfitFrame as error:
            return self._refused(*error.refusal)
        findings = [self._inspect_part(cut_pocket(frame, box)) for box in boxes]
        flaw_score = self.calibration.flaw_score or self.calibration.threshold
        return replace(join_pockets(findings, boxes, frame.size, flaw_score), pose=pose)

    def _inspect_part(self, frame: Frame) -> Finding:
        finding = self._look_and_judge(frame)
        if self.manifest.millimetres is None or not finding.regions:
            return finding
        return measured(finding, frame, self.view, self.manifest.millimetres, self._look_and_judge)

    def _look_and_judge(self, frame: Frame) -> Finding:
        name: GraphName = "colour_only" if self.needs_geometry and frame.depth is None else "main"
        if name not in self._sessions:
            return self._refused(Code.GEOMETRY_MISSING, "geometry missing")
        try:
            crop, flaw = self.view.look(frame)
        except UnfitFrame as error:
            return self._refused(*error.refusal)
        # An empty belt has no contrast either, but it is the belt that training saw.
        is_empty = flaw is not None and flaw.cause == "absent" and flaw.usual_background
        if not is_empty and (reason := self._health_complaint(crop, frame)):
            return self._refused(Code.IMAGE_UNHEALTHY, reason)
        return self._judge(name, crop, flaw, frame)

    def _refused(self, code: Code, reason: str) -> Finding:
        return Finding.refused(Refusal(code, reason), self.calibration.threshold)

    def _health_complaint(self, crop: Crop, frame: Frame) -> str | None:
        reason = health.complaint(health.measure(crop.cut.pixels, self._inspected), self.manifest.health)
        if reason and frame.pixels.itemsize > 1:
            used, bits = significant_bits(frame.pixels), self.manifest.input.bits
            if used < bits:
                reason += f"; the frame uses {used} bits, and the model reads it as {bits} (see train --bits)"
        return reason

    def _judge(self, name: GraphName, crop: Crop, flaw: Flaw | None, frame: Frame) -> Finding:
        calibration, outputs = self.manifest.graphs[name].calibration, self._sessions[name](crop.sample)
        score = outputs["score"].item()
        branches = {k.removeprefix(BRANCH): v.item() for k, v in outputs.items() if k.startswith(BRANCH)}
        # ONNX's maximum and top-k may skip a NaN, so the score alone does not show one.
        if not math.isfinite(score + sum(branches.values()) + float(np.sum(outputs.get("map", 0)))):
            return self._refused(Code.INVALID_SCORE, "invalid score: the model gave NaN or infinity")
        placement, box, heat = crop.cut.placement, self.view.box(*frame.size), None
        if "map" in outputs and calibration.map_threshold is not None:
            heat = Heat(outputs["map"], box, calibration.map_threshold)
        kind = self._kind(outputs, crop, heat, flaw, model_fails=score > calibration.threshold)
        failed = score > calibration.threshold or flaw is not None
        found = flaw is None or flaw.cause != "absent"
        finding = Finding(
            "fail" if failed else "pass",
            score=max(score, calibration.flaw_score or 0) if flaw else score,
            threshold=calibration.threshold,
            kind=kind,
            branches=branches,
            colour_only=name == "colour_only",
            stored_heat=UnplacedHeat(heat, placement, self.view.area) if heat and placement else heat,
            pose=placement.pose if placement and found else None,
            brightness=crop.brightness if found else None,
            placement=placement,
            is_flawed=flaw is not None,
        )
        if not failed:
            return finding
        heat = Heat.of_flaw(flaw.where, box, finding.heat) if flaw else finding.heat
        return replace(finding, stored_heat=heat, regions=heat.regions() if heat else [])

    def _kind(
        self, outputs: dict[str, Array], crop: Crop, heat: Heat | None, flaw: Flaw | None, *, model_fails: bool
    ) -> str | None:
        """The user's own name for a defect comes before `missing`, unless the part is not whole in the frame."""
        if flaw and flaw.cause in ("absent", "cut"):
            return MISSING
        if model_fails and KINDS in outputs and (kind := likeliest_kind(outputs[KINDS], self.manifest.kinds)):
            return kind
        if flaw or not model_fails or heat is None:
            return None
        return MISSING if is_missing(self.view, crop.sample["pixels"], heat.values, heat.threshold) else None

    def _probe(self, name: GraphName, archive: Archive) -> None:
        spec, session = self.manifest.graphs[name], self._sessions[name]
        for index, expected in enumerate(spec.probe_scores):
            started = time.perf_counter()
            try:
                outputs = session(probe_sample(archive, index))
                score = outputs["score"].item()
            except Exception as error:  # ONNX Runtime's errors share no base class
                raise BadInput(f"probe {index} does not run: {str(error)[:300]}") from None
            if KINDS in outputs and outputs[KINDS].shape != (len(self.manifest.kinds),):
                raise BadInput("the graph and the manifest disagree about the kinds of defect")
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
    if spec.locator:
        sample["seen"] = whole_seen(spec)
    return sample


def inspected_mask(view: View) -> Array | None:
    """The pixels that image health looks at: clear of the ignore mask and of its always-sharp edge."""
    if view.ignored is None:
        return None
    return cv2.erode((~view.ignored).view(np.uint8) * np.uint8(255), np.ones((9, 9), np.uint8))
