"""An evaluation in a few lines of text, for the terminal and the top of the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edged.model.kinds import kind_number
from edged.model.manifest import GraphName, InputSpec, Manifest


def describe_model(manifest: Manifest, graph: GraphName = "main") -> list[str]:
    spec, calibration = manifest.input, manifest.graphs[graph].calibration
    across, down = spec.pixel_covers
    rate = calibration.supported_false_reject
    support = "an unknown false-reject rate" if rate is None else f"a false-reject rate of {rate:.1%}"
    geometry = "with" if spec.geometry and graph == "main" else "no"
    return [
        f"Method: {manifest.method}, preset {manifest.preset}, {geometry} geometry",
        f"Sees: {_subject(spec)}",
        f"Input: {spec.width}x{spec.height}; one model pixel covers {across:.1f}x{down:.1f} pixels "
        f"of a {spec.frame_size[0]}x{spec.frame_size[1]} picture",
        f"Threshold: {calibration.threshold:.4g}, aiming at {calibration.rule}",
        f"Calibrated on {calibration.good_parts} good parts, which support {support} at this threshold, "
        f"and none under {1 / (calibration.good_parts + 1):.1%}",
        *_tray_and_millimetres(manifest, rate),
    ]


def _tray_and_millimetres(manifest: Manifest, rate: float | None) -> Iterator[str]:
    if manifest.tray:
        count = len(manifest.tray.centres)
        yield f"Tray: {count} parts a frame. The lines above are of one part, and those below count whole trays"
        if rate is not None:
            yield f"If {rate:.1%} of good parts are rejected, so are about {1 - (1 - rate) ** count:.1%} of good trays"
    if scale := manifest.millimetres:
        limit = f"; a blemish under {scale.min_defect:g} mm fails no part" if scale.min_defect else ""
        yield f"Millimetres: {scale.per_pixel:g} a pixel{limit}"


def describe_training(manifest: Manifest, figures: dict[str, Any]) -> list[str]:
    lines = []
    if teaching := figures.get("teaching"):
        count, before, after = teaching["defects"], teaching["caught_untaught"], teaching["caught_taught"]
        if count == 1:
            gain = f"it {'fails' if before else 'passes'} untaught, and one is too few to measure a gain on"
        else:
            gain = f"{after} are caught when each is left out of the teaching, and {before} with no teaching"
        if manifest.millimetres and manifest.millimetres.min_defect:
            gain += "; those under --min-defect-mm then pass, and count as misses below"
        lines.append(f"Taught {count} defect{'s' if count > 1 else ''}: {gain}")
        if not teaching["weight"]:
            lines.append("The defects do not change the scores, and only give names")
        if teaching["like_good_parts"]:
            lines.append(f"Defects that look like every good part, and taught nothing: {teaching['like_good_parts']}")
    if manifest.kinds:
        numbered = ", ".join(f"{kind} ({kind_number(kind)})" for kind in manifest.kinds)
        lines.append(f"Kinds, with their numbers in the PLC: {numbered}")
    return lines


def _subject(spec: InputSpec) -> str:
    if (locator := spec.locator) is None:
        return "a texture, or nothing that has a place of its own" if spec.light else "the frame as it comes"
    if locator.part is None:
        return "a fixed scene, which it follows if the camera is nudged"
    if not locator.loose:
        return "a fixed scene with one part, which it follows if the camera is nudged"
    turned = " and any way up" if locator.turn_range >= 180 else ""
    return f"a part that lands in different places{turned}, which it finds in each frame"


def describe_figures(figures: dict[str, Any]) -> list[str]:
    left_out = figures["left_out"]
    lines = [
        f"Measured on {figures['good']} good and {figures['defective']} defective parts, from {figures['basis']}",
        f"Not run: {left_out['fitted_or_calibrated']} that training used, "
        f"{left_out['copies']} copies, {left_out['unreadable']} unreadable",
        _rate("False rejects", figures["false_reject_rate"], figures["false_reject_interval"], "good"),
        _rate("Misses", figures["miss_rate"], figures["miss_interval"], "defective"),
    ]
    right, failed = np.sum([(0, 0), *figures["named_by_kind"].values()], axis=0)
    if failed:
        lines.append(f"Named rightly: {right} of the {failed} caught defects of a taught kind")
    if figures["not_inspected"]:
        lines.append(f"Not inspected, and counted as rejected: {figures['not_inspected']}")
    names = {"auroc": "AUROC", "average_precision": "average precision", "f1": "F1"}
    names |= {"pixel_auroc": "pixel AUROC", "aupro": "AUPRO"}
    measured = [f"{label} {figures[key]:.3f}" for key, label in names.items() if figures.get(key) is not None]
    if measured:
        lines.append(", ".join(measured))
    if (figures["miss_rate"] or 0) > 0.5:
        lines.append("MOST DEFECTS PASS. Check the good pictures, and try a higher --false-reject, or --roi or --tiles")
    return lines


def describe_comparison(figures: dict[str, Any]) -> list[str]:
    if "against" not in figures:
        return []
    old, changed = figures["against"], figures["changed"]
    return [
        f"Against {old['model']}, on the same parts:",
        *(f"  {line}" for line in describe_figures(old)[2:]),
        f"Verdicts that change: {len(changed)}",
        *(f"  {row['path']} ({row['label']}): {row['before']} -> {row['after']}" for row in changed),
        figures["conclusion"],
    ]


def _rate(label: str, rate: float | None, interval: list[float], needs: str) -> str:
    if rate is None:
        return f"{label}: unmeasured, for there is no held-out {needs} part"
    return f"{label}: {rate:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
