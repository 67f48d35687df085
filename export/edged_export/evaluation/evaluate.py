"""Runs a model over labelled pictures, leaving out those that it was fitted or calibrated on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.archive import TRAINING_RECORD, Archive, load_archive
from edged.model.inspector import Inspector
from edged.model.manifest import GraphName
from edged.model.view import View
from edged.model.view_files import load_tray, load_view
from edged.parallel import ordered_map
from edged_export.data.layouts import Picture, list_pictures
from edged_export.data.screening import screen
from edged_export.data.survey import PartPicture, Survey, survey
from edged_export.evaluation.comparison import compare
from edged_export.evaluation.figures import PixelFigures, image_figures
from edged_export.evaluation.rows import Row
from edged_export.progress import note, progress

# Pixel figures are taken at the picture's own size, up to this many pixels a side.
MAX_MAP_SIDE = 1024


@dataclass(frozen=True)
class Evaluation:
    inspector: Inspector
    graph: GraphName
    record: dict[str, Any]
    rows: list[Row]
    left_out: dict[str, int]
    pixel_figures: dict[str, float | None]

    @property
    def threshold(self) -> float:
        return self.inspector.manifest.graphs[self.graph].calibration.threshold

    @property
    def good_scores(self) -> list[float]:
        """Those that the threshold was set from, if the model holds them."""
        return list(self.record.get("good_scores", {}).get(self.graph, {}).get("scores", []))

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
            "basis": self._basis(),
            "threshold": calibration.threshold,
            "supported_false_reject": calibration.supported_false_reject,
            **image_figures(*self.columns()),
            **self.pixel_figures,
            "not_inspected": sum(row.verdict == "not_inspected" for row in self.rows),
            "left_out": self.left_out,
            "caught_by_kind": self._caught_by_kind(),
            "named_by_kind": self._named_by_kind(),
            "teaching": self.record.get("teaching"),
            "branch_auroc": self._branch_auroc(),
            "learners": learner_figures(self.record),
        }

    def _basis(self) -> str:
        validated = {row.part.defective for row in self.rows if row.cross_validated}
        if not validated:
            return "pictures that the model never saw"
        if all(row.cross_validated for row in self.rows):
            return "cross-validation in training"
        which = "defects" if True in validated else "good parts"
        return f"pictures that the model never saw, and cross-validation for the {which}"

    def _named_by_kind(self) -> dict[str, list[int]]:
        """For each kind that the model knows: how many were named rightly, of how many that failed."""
        known = {kind.casefold() for kind in self.inspector.manifest.kinds}
        kinds: dict[str, list[int]] = {}
        for row in self.rows:
            if (label := row.part.picture.kind.casefold()) in known:
                named_rightly, failed = kinds.get(row.part.picture.kind, [0, 0])
                if row.verdict == "fail":
                    failed += 1
                    if (row.kind or "").casefold() == label:
                        named_rightly += 1
                kinds[row.part.picture.kind] = [named_rightly, failed]
        return kinds

    def _caught_by_kind(self) -> dict[str, list[int]]:
        kinds: dict[str, list[int]] = {}
        for row in (row for row in self.rows if row.part.defective):
            caught, total = kinds.get(row.part.picture.kind, [0, 0])
            if row.verdict != "pass":
                caught += 1
            kinds[row.part.picture.kind] = [caught, total + 1]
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


def evaluate(archive: Archive, data: Survey, *, colour_only: bool = False) -> Evaluation:
    return evaluate_together([archive], data, colour_only=colour_only)[0]


def evaluate_together(archives: Sequence[Archive], data: Survey, *, colour_only: bool) -> list[Evaluation]:
    """All on the same parts.

    Where training has used every defect, or every good part, these are shown by their cross-validation.
    """
    models = [_Model(archive, colour_only) for archive in archives]
    unseen = [part for part in data.parts if not any(model.has_seen(part) for model in models)]
    # A defect that training was given and passed over is of one lot with those that it took.
    labels = {part.defective for part in unseen if not any(model.passed_over(part) for model in models)}
    validated = [
        part
        for part in data.parts
        if part.defective not in labels
        and any(model.has_seen(part) for model in models)
        and all(model.stored_row(part) or not model.has_seen(part) for model in models)
    ]
    left_out = {
        "fitted_or_calibrated": len(data.parts) - len(unseen),
        "copies": data.copies,
        "unreadable": data.unreadable,
    }
    return [model.evaluate(unseen + validated, left_out) for model in models]


def evaluate_files(
    model: Path, data: Path, against: Path | None, *, colour_only: bool
) -> tuple[Evaluation, dict[str, Any]]:
    archives = [load_archive(path) for path in (model, against) if path]
    pictures = list_pictures(data)
    if not pictures:
        raise BadInput(f"{data}: no pictures")
    parts = survey(pictures, geometry=any(archive.manifest.input.geometry for archive in archives))
    used = {digest for archive in archives for digest in training_record(archive)["used"]}
    unused = [part for part in parts.parts if part.digest not in used]
    tray = load_tray(archives[0])
    parts = parts.without_repeats(screen(unused, _whole_frames(tray.view) if tray else load_view(archives[0])).repeats)
    new, *others = evaluate_together(archives, parts, colour_only=colour_only)
    figures = new.figures()
    for old in others:
        figures |= {"against": old.figures(), **compare(old.rows, new.rows)}
    return new, figures


def _whole_frames(tray_view: View) -> View:
    return View(tray_view.spec.model_copy(update={"locator": None, "width": 128, "height": 128}))


class _Model:
    """A model, with what it knows of the pictures that it was trained on."""

    def __init__(self, archive: Archive, colour_only: bool) -> None:
        self._inspector, self._record = Inspector(archive, colour_only=colour_only), training_record(archive)
        self._graph: GraphName = "colour_only" if colour_only and self._inspector.needs_geometry else "main"
        self._uses_geometry = self._inspector.needs_geometry and not colour_only
        self._used, self._passed_over = set(self._record["used"]), set(self._record.get("passed_over", ()))
        rows = self._record.get("held_out", []) if self._graph == "main" else []
        # A tray has a row for each pocket, and its worst one counts.
        self._stored = {row["digest"]: row for row in sorted(rows, key=lambda row: (row["rejected"], row["score"]))}

    def has_seen(self, part: PartPicture) -> bool:
        return self._digest(part) in self._used

    def passed_over(self, part: PartPicture) -> bool:
        return self._digest(part) in self._passed_over

    def stored_row(self, part: PartPicture) -> Row | None:
        stored = self._stored.get(self._digest(part))
        if stored is None or not self.has_seen(part):
            return None
        verdict = "fail" if stored["rejected"] else "pass"
        return Row(part, verdict, stored["score"], kind=stored.get("kind"), cross_validated=True)

    def evaluate(self, parts: Sequence[PartPicture], left_out: dict[str, int]) -> Evaluation:
        pixels = PixelFigures(self._inspector.calibration.map_threshold or 1)
        masked = any(part.picture.mask and not self.has_seen(part) for part in parts)

        def judge(part: PartPicture) -> tuple[Row, tuple[Array, Array] | None]:
            if row := self.stored_row(part):
                return self._with_size_limit(row), None
            return self._inspect(part, masked)

        rows = []
        for row, localisation in progress(ordered_map(judge, parts), "Evaluating", len(parts)):
            rows.append(row)
            if row.reason:
                note(f"Not inspected: {row.part.picture.path}: {row.reason}")
            if localisation:
                pixels.add(*localisation)
        return Evaluation(self._inspector, self._graph, self._record, rows, left_out, pixels.figures())

    def _inspect(self, part: PartPicture, masked: bool) -> tuple[Row, tuple[Array, Array] | None]:
        return _inspect(self._inspector, part if self._uses_geometry else replace(part, depth=None), masked)

    def _with_size_limit(self, row: Row) -> Row:
        """Cross-validation knows only scores, and a small blemish passes whatever it scores."""
        millimetres = self._inspector.manifest.millimetres
        if row.verdict == "pass" or not (millimetres and millimetres.min_defect):
            return row
        actual, _ = self._inspect(row.part, masked=False)
        return replace(actual, cross_validated=True) if actual.verdict == "pass" else row

    def _digest(self, part: PartPicture) -> str:
        return part.digest if self._uses_geometry else part.colour_digest


def _inspect(inspector: Inspector, part: PartPicture, masked: bool) -> tuple[Row, tuple[Array, Array] | None]:
    finding = inspector.inspect(part.read())
    row = Row(part, finding.verdict, finding.score, finding.reason, finding.branches, finding.kind)
    scale = min(1, MAX_MAP_SIDE / max(part.size))
    size = max(1, round(part.size[0] * scale)), max(1, round(part.size[1] * scale))
    if not masked or (heat := finding.heat) is None or (mask := _mask(part.picture, size)) is None:
        return row, None
    return row, (heat.over_frame(part.size, size), mask)


def _mask(picture: Picture, size: tuple[int, int]) -> Array | None:
    return picture.read_mask(size) if picture.defective else np.zeros(size[::-1], bool)
