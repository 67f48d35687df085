"""From good parts, defects and reviewed frames to a lesson, and to scores that can be trusted to measure it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edged.arrays import Array
from edged.model.thresholds import Aim
from edged_export.freezing.running import run_nodes
from edged_export.fusion.features import Features, of_rows
from edged_export.fusion.rule import Scale
from edged_export.fusion.strongest_rule import scale_of_peaks
from edged_export.fusion.teaching.allowances import Allowances
from edged_export.fusion.teaching.filters import within_marks
from edged_export.fusion.teaching.lesson import Lesson
from edged_export.fusion.teaching.validation import WEIGHTS, Validation
from edged_export.kinds import Namer, held_out_names
from edged_export.residuals import Residuals

# A "defect" looks like a good part if, even with the others taught, this share of the good parts scores higher.
ORDINARY_SHARE = 0.25


@dataclass(frozen=True)
class Material:
    """Features here have `rows` [parts, patches, width], the rule's `heat`, and `visible` if the model locates."""

    good: Features
    """Their heat is from branches that had not seen them."""
    calibrating: Array
    """Marks the good parts that set the threshold. The others are reviewed false rejects."""
    defects: Features
    """These have `marked` too."""
    kinds: Sequence[str | None]
    """Of each defect, if it has one."""
    on_part: Array
    grid: tuple[int, int]


@dataclass(frozen=True)
class Taught:
    lesson: Lesson
    good_heat: Array
    defect_heat: Array
    """From a lesson that had not seen the defect. The same holds for `named`."""
    named: list[str | None]
    ordinary: Array
    """Marks the defects that look like good parts. Nothing was learnt from them."""


def teach(material: Material, names: Sequence[str], aim: Aim, *, may_change_scores: bool) -> Taught:
    count = len(material.kinds)
    plain = Lesson(Residuals.fit(material.good["rows"], material.on_part), Scale())
    taught = Taught(plain, material.good["heat"], material.defects["heat"], [None] * count, np.zeros(count, bool))
    if may_change_scores and count:
        taught = _with_filters(taught, material, aim)
    if may_change_scores:
        taught = _with_allowances(taught, material, aim)
    heat_scale = scale_of_peaks(taught.good_heat[material.calibrating])
    return _with_names(replace(taught, lesson=replace(taught.lesson, heat_scale=heat_scale)), material, names)


def _with_filters(taught: Taught, material: Material, aim: Aim) -> Taught:
    def validate(defects: Features) -> Validation:
        return Validation.run(material.good, defects, material.calibrating, material.on_part, aim)

    validation = validate(material.defects)
    defect_heat, ordinary = validation.held_out_defects(), _ordinary(validation, material)
    if ordinary.all():
        return replace(taught, ordinary=ordinary)
    if ordinary.any():
        validation = validate(of_rows(material.defects, ~ordinary))
        defect_heat[ordinary] = material.defects["heat"][ordinary]
        defect_heat[~ordinary] = validation.held_out_defects()
    return Taught(validation.chosen(), validation.good[validation.best()], defect_heat, taught.named, ordinary)


def _ordinary(validation: Validation, material: Material) -> Array:
    """Whoever drew a mask has seen the defect."""
    usual = WEIGHTS.index(1.0)
    limits = np.quantile(validation.good[[0, usual]][:, material.calibrating].max(2), 1 - ORDINARY_SHARE, axis=1)
    low = (validation.defects[[0, usual]].max(2) < limits[:, None]).all(0)
    return np.asarray(low & material.defects["marked"].all(1))


def _with_allowances(taught: Taught, material: Material, aim: Aim) -> Taught:
    good, lesson = material.good | {"heat": taught.good_heat}, taught.lesson
    threshold = aim.threshold(taught.good_heat[material.calibrating].max(1))
    defects = material.defects | {"heat": lesson.heat(material.defects)}
    allowances = Allowances.fit(
        lesson.residuals, of_rows(good, ~material.calibrating), defects, threshold, material.grid
    )
    if allowances is None:
        return taught
    alone = Lesson(lesson.residuals, Scale(), allowances=allowances)
    return replace(
        taught,
        lesson=replace(lesson, allowances=allowances),
        good_heat=alone.heat(good),
        defect_heat=alone.heat(material.defects | {"heat": taught.defect_heat}),
    )


def _with_names(taught: Taught, material: Material, names: Sequence[str]) -> Taught:
    kinds = {at: kind for at, kind in enumerate(material.kinds) if kind and not taught.ordinary[at]}
    if not kinds:
        return taught
    heat = within_marks(taught.defect_heat, material.defects["marked"])
    examples = of_rows(material.defects | {"heat": heat}, np.array(list(kinds)))
    outputs = run_nodes(Lesson(taught.lesson.residuals, taught.lesson.heat_scale).freeze, examples)
    descriptions = {name: outputs[name] for name in ("look", "extent")}
    named = dict(zip(kinds, held_out_names(descriptions, list(kinds.values()), names), strict=True))
    return replace(
        taught,
        lesson=replace(taught.lesson, namer=Namer.fit(descriptions, list(kinds.values()), names)),
        named=[named.get(at) for at in range(len(material.kinds))],
    )
