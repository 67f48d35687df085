"""An evaluation in a few lines of text, for the terminal and the top of the report."""

from typing import Any

import numpy as np

from edged.model.locating.placement import Window
from edged.model.manifest import GraphName, InputSpec, Manifest


def describe_model(manifest: Manifest, graph: GraphName = "main") -> list[str]:
    spec, calibration = manifest.input, manifest.graphs[graph].calibration
    left, top, right, bottom = spec.roi
    area = spec.frame_size[0] * (right - left), spec.frame_size[1] * (bottom - top)
    across, down = np.divide(Window(*spec.locator.window).shape if spec.locator else area, (spec.width, spec.height))
    geometry = "with" if spec.geometry and graph == "main" else "no"
    return [
        f"Method: {manifest.method}, preset {manifest.preset}, {geometry} geometry",
        f"Sees: {_subject(spec)}",
        f"Input: {spec.width}x{spec.height}; one model pixel covers {across:.1f}x{down:.1f} pixels "
        f"of a {spec.frame_size[0]}x{spec.frame_size[1]} picture",
        f"Threshold: {calibration.threshold:.4g}, aiming at {calibration.rule}",
        f"Calibrated on {calibration.good_parts} good parts, which support a false-reject rate of "
        f"{calibration.supported_false_reject:.1%} at this threshold, "
        f"and none under {1 / (calibration.good_parts + 1):.1%}",
    ]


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
    if figures["not_inspected"]:
        lines.append(f"Not inspected, and counted as rejected: {figures['not_inspected']}")
    names = {"auroc": "AUROC", "average_precision": "average precision", "f1": "F1"}
    names |= {"pixel_auroc": "pixel AUROC", "aupro": "AUPRO"}
    measured = [f"{label} {figures[key]:.3f}" for key, label in names.items() if figures.get(key) is not None]
    advice = "MOST DEFECTS PASS. Check the good pictures, and try a higher --false-reject, or --roi or --tiles"
    return lines + [", ".join(measured)] * bool(measured) + [advice] * ((figures["miss_rate"] or 0) > 0.5)


def describe_comparison(figures: dict[str, Any]) -> list[str]:
    if "against" not in figures:
        return []
    old, changed = figures["against"], figures["changed"]
    return [
        f"Against {old['model']}, on the same parts:",
        *(f"  {line}" for line in describe_figures(old)[2:]),
        f"Verdicts that change: {len(changed)}",
        *(f"  {row['path']} ({row['label']}): {row['before']} -> {row['after']}" for row in changed),
    ]


def _rate(label: str, rate: float | None, interval: list[float], needs: str) -> str:
    if rate is None:
        return f"{label}: unmeasured, for there is no held-out {needs} part"
    return f"{label}: {rate:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
