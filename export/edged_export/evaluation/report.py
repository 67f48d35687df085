"""The evaluation as one self-contained HTML file, for a quality engineer to read and sign."""

from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from edged.files import replacing
from edged.model.heat import overlay
from edged.parallel import ordered_map
from edged.pictures.writing import data_url, encode
from edged_export.evaluation.answers import Answers, answers_by_threshold
from edged_export.evaluation.evaluate import Evaluation
from edged_export.evaluation.plots import plots
from edged_export.evaluation.rows import Row
from edged_export.evaluation.summary import describe_figures, describe_model, describe_training

# Of good parts and of defects each: those that are wrong at the model's threshold, and those nearest to being so.
MAX_WRONG, MAX_NEARLY_WRONG = 40, 12
PICTURE_SIDE = 900
# A larger frame also gets a close-up, at the camera's resolution.
CLOSE_UP_SIDE = 400


def write_report(path: Path, model: Path, evaluation: Evaluation, figures: dict[str, Any]) -> None:
    answers = answers_by_threshold(evaluation, model, list(figures["caught_by_kind"]))
    current = next(one for one in answers if one.is_current)
    pictured = _worth_showing(evaluation, answers, current)
    rows = [evaluation.rows[at] for at in pictured]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("edged_export.evaluation", ""), autoescape=True)
    manifest = evaluation.inspector.manifest
    page = environment.get_template("report.html").render(
        figures=figures,
        today=date.today(),
        stops=[_for_the_slider(one, pictured) for one in answers],
        current=answers.index(current),
        mistakes=zip(rows, ordered_map(lambda row: _pictures(evaluation, row), rows), strict=True),
        summary=describe_model(manifest, evaluation.graph)
        + describe_training(manifest, figures)
        + describe_figures(figures),
        stacking=evaluation.record.get("stacking"),
        plots=plots(evaluation),
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _worth_showing(evaluation: Evaluation, answers: list[Answers], current: Answers) -> list[int]:
    """Row numbers: missed defects and then scrapped good parts, the worst first."""
    defective, scores, _ = evaluation.columns()
    ever_wrong, shown = np.any([one.wrong for one in answers], axis=0), []
    for label, worst_first in ((True, np.argsort(scores)), (False, np.argsort(-scores))):
        own = worst_first[(ever_wrong & (defective == label))[worst_first]]
        shown += [*own[current.wrong[own]][:MAX_WRONG], *own[~current.wrong[own]][:MAX_NEARLY_WRONG]]
    return [int(at) for at in shown]


def _for_the_slider(answers: Answers, pictured: list[int]) -> dict[str, Any]:
    wrong, shown = int(answers.wrong.sum()), np.flatnonzero(answers.wrong[pictured]).tolist()
    if not wrong:
        count = "No verdict is wrong at this threshold."
    else:
        count = f"Wrong at this threshold: {wrong}." + (
            f" The worst {len(shown)} are shown." if len(shown) < wrong else ""
        )
    return asdict(answers) | {"threshold": f"{answers.threshold:.5g}", "wrong": shown, "count": count}


def _pictures(evaluation: Evaluation, row: Row) -> list[str]:
    """The frame with a box round the place that scored highest, and perhaps a close-up. No tint hides the part."""
    frame = row.part.read()
    # The final model has seen a cross-validated part, so its map is not the one behind the verdict.
    heat = None if row.cross_validated else evaluation.inspector.inspect(frame).heat
    regions = heat.regions()[:1] if heat else []
    pictures = [overlay(frame.pixels, None, regions, longest=PICTURE_SIDE)]
    for region in regions if max(frame.size) > PICTURE_SIDE else ():
        left = max(0, region["x"] + (region["width"] - CLOSE_UP_SIDE) // 2)
        top = max(0, region["y"] + (region["height"] - CLOSE_UP_SIDE) // 2)
        pictures.append(overlay(frame.pixels[top : top + CLOSE_UP_SIDE, left : left + CLOSE_UP_SIDE], None, []))
    return [data_url("jpeg", encode(picture, ".jpg")) for picture in pictures]
