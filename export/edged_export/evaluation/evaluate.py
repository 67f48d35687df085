"""Runs a model over labelled pictures, leaving out those that it was fitted or calibrated on."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.archive import TRAINING_RECORD, Archive, load_archive
from edged.model.inspector import Inspector
from edged.model.manifest import GraphName
from edged.model.view_files import load_view
from edged.parallel import ordered_map
from edged.pictures.reading import read_pixels
from edged_export.data.layouts import Picture, list_pictures
from edged_export.data.screening import screen
from edged_export.data.survey import Part, Survey, survey
from edged_export.evaluation.figures import PixelFigures, image_figures
from edged_export.progress import note, progress

# Pixel figures are taken at the picture's own size, up to this many pixels a side.
MAX_MAP_SIDE = 1024


@dataclass(frozen=True)
class Row:
    part: Part
    verdict: str
    score: float | None
    reason: str | None = None
    branches: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    inspector: Inspector
    graph: GraphName
    record: dict[str, Any]
    rows: list[Row]
    cross_validated: bool
    left_out: dict[str, int]
    pixel_figures: dict[str, float | None]

    def columns(self) -> tuple[Array, Array, Array]:
        """Labels, scores and rejections. A part that was not inspected is rejected, and ranks highest."""
        top = max((row.score for row in self.rows if row.score is not None), default=0.0) + 1
        return (
            np.array([row.part.defective for row in self.rows], bool),
            np.array([top if row.score is None else row.score for row in self.rows]),
            np.array([row.verdict != "pass" for row in self.rows], bool),
        )

    def figures(self) -> dict[str, Any]:
        calibration = self.inspector.manifest.graphs[self.graph].calibration
        return {
            "model": self.inspector.identity,
            "basis": "cross-validation in training" if self.cross_validated else "pictures that the model never saw",
            "threshold": calibration.threshold,
            "supported_false_reject": calibration.supported_false_reject,
            **image_figures(*self.columns()),
            **self.pixel_figures,
            "not_inspected": sum(row.verdict == "not_inspected" for row in self.rows),
            "left_out": self.left_out,
            "caught_by_kind": self._caught_by_kind(),
            "branch_auroc": self._branch_auroc(),
            "learners": learner_figures(self.record),
        }

    def _caught_by_kind(self) -> dict[str, list[int]]:
        kinds: dict[str, list[int]] = {}
        for row in (row for row in self.rows if row.part.defective):
            counts = kinds.setdefault(row.part.picture.kind, [0, 0])
            counts[0] += row.verdict != "pass"
            counts[1] += 1
        return kinds

    def _branch_auroc(self) -> dict[str, object]:
        rows = [row for row in self.rows if row.branches]
        labels = np.array([row.part.defective for row in rows], bool)
        return {
            name: image_figures(labels, np.array([row.branches[name] for row in rows]), labels)["auroc"]
            for name in (rows[0].branches if rows else ())
            if all(name in row.branches for row in rows)
        }


def training_record(archive: Archive) -> dict[str, Any]:
    return dict(json.loads(archive.member(TRAINING_RECORD)))


def learner_columns(record: dict[str, Any]) -> tuple[Array, dict[str, Array]]:
    """The stacker's held-out labels, and each learner's calibrated probabilities for them."""
    rows = record.get("held_out", [])
    names = rows[0]["learners"] if rows else ()
    labels = np.array([row["defective"] for row in rows], bool)
    return labels, {name: np.array([row["learners"][name] for row in rows]) for name in names}


def learner_figures(record: dict[str, Any]) -> dict[str, dict[str, object]]:
    labels, learners = learner_columns(record)
    return {name: image_figures(labels, scores, scores > 0.5) for name, scores in learners.items()}


def evaluate(
    archive: Archive, data: Survey, *, colour_only: bool = False, also_leave_out: Collection[str] = ()
) -> Evaluation:
    """A model that was fitted on every picture is shown by its cross-validation, if it had one."""
    inspector, record = Inspector(archive, colour_only=colour_only), training_record(archive)
    seen = {*record["used"], *also_leave_out}
    graph: GraphName = "colour_only" if colour_only and inspector.needs_geometry else "main"
    parts = data.parts
    if colour_only or not inspector.needs_geometry:
        parts = [replace(part, depth=None) for part in parts]
    # A comparison goes by colour alone, so that both models are left with the same parts.
    unseen = [p for p in parts if (p.digest if p.depth and not also_leave_out else p.colour_digest) not in seen]
    left_out = {
        "fitted_or_calibrated": len(data.parts) - len(unseen),
        "copies": data.copies,
        "unreadable": data.unreadable,
    }
    if not unseen and not also_leave_out and (rows := _cross_validated(record, data.parts)):
        return Evaluation(inspector, graph, record, rows, True, left_out, {})
    pixels = PixelFigures(inspector.calibration.map_threshold or 1)
    masked = any(part.picture.mask for part in unseen)
    rows = []
    inspected = ordered_map(lambda part: _inspect(inspector, part, masked), unseen)
    for row, localisation in progress(inspected, "Evaluating", len(unseen)):
        rows.append(row)
        if row.reason:
            note(f"Not inspected: {row.part.picture.path}: {row.reason}")
        if localisation:
            pixels.add(*localisation)
    return Evaluation(inspector, graph, record, rows, False, left_out, pixels.figures())


def evaluate_files(
    model: Path, data: Path, against: Path | None, *, colour_only: bool
) -> tuple[Evaluation, dict[str, Any]]:
    """With `against`, both models are measured on the parts that neither has seen."""
    archives = [load_archive(path) for path in (model, against) if path]
    pictures = list_pictures(data)
    if not pictures:
        raise BadInput(f"{data}: no pictures")
    parts = survey(pictures, geometry=any(archive.manifest.input.geometry for archive in archives))
    used = {digest for archive in archives for digest in training_record(archive)["used"]}
    unused = [part for part in parts.parts if part.digest not in used]
    parts = parts.without_repeats(screen(unused, load_view(archives[0])).repeats)
    seen = used if against else set()
    new, *others = (evaluate(archive, parts, colour_only=colour_only, also_leave_out=seen) for archive in archives)
    figures = new.figures()
    for old in others:
        figures["against"] = old.figures()
        figures["changed"] = [
            {
                "path": str(now.part.picture.path),
                "label": now.part.picture.kind,
                "before": then.verdict,
                "after": now.verdict,
            }
            for then, now in zip(old.rows, new.rows, strict=True)
            if then.verdict != now.verdict
        ]
    return new, figures


def _cross_validated(record: dict[str, Any], parts: Sequence[Part]) -> list[Row]:
    stored = {row["digest"]: row for row in record.get("held_out", [])}
    return [
        Row(part, "fail" if row["rejected"] else "pass", row["score"])
        for part in parts
        if (row := stored.get(part.colour_digest))
    ]


def _inspect(inspector: Inspector, part: Part, masked: bool) -> tuple[Row, tuple[Array, Array] | None]:
    finding = inspector.inspect(part.read())
    row = Row(part, finding.verdict, finding.score, finding.reason, finding.branches)
    scale = min(1, MAX_MAP_SIDE / max(part.size))
    size = max(1, round(part.size[0] * scale)), max(1, round(part.size[1] * scale))
    if not masked or finding.heat is None or (mask := _mask(part.picture, size)) is None:
        return row, None
    return row, (finding.heat.over_frame(part.size, size), mask)


def _mask(picture: Picture, size: tuple[int, int]) -> Array | None:
    if not picture.defective:
        return np.zeros(size[::-1], bool)
    if picture.mask is None:
        return None
    try:
        marked = np.atleast_3d(read_pixels(picture.mask)).max(axis=2) > 0
    except BadInput as error:
        note(f"Skipping the mask {picture.mask}: {error}")
        return None
    return np.asarray(cv2.resize(marked.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0)
