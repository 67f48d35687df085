"""What a model remembers of its teaching: each defect's held-out result, and what they gained together."""

from typing import Any

import numpy as np

from edged.model.manifest import Calibration
from edged.model.thresholds import Aim
from edged_export.fusion.rule import scores
from edged_export.fusion.scorer import Scorer
from edged_export.fusion.teaching.defects import Defects
from edged_export.progress import note


def record_of_teaching(scorer: Scorer, defects: Defects, calibration: Calibration, aim: Aim) -> dict[str, Any]:
    """This also names the defects that look like good parts."""
    taught, before = scorer.taught, scorer.untaught_defect_scores
    assert taught and before is not None and calibration.flaw_score is not None
    flawed = defects.flawed
    after = taught.defect_heat.max(1) if scorer.is_changed_by_teaching else before
    after = np.where(flawed, np.maximum(after, calibration.flaw_score), after)
    untaught_threshold = aim.threshold(scores(scorer.rule, scorer.product.held_out["main"]))
    # Reviewed defects may have lowered the model's own threshold, and so must not be counted against it.
    taught_threshold = aim.threshold(scorer.calibration_scores()[0])
    ordinary = [part for part, looks_good in zip(defects.parts, taught.ordinary & ~flawed, strict=True) if looks_good]
    for part in ordinary:
        note(f"Not teaching {part.name}: it looks like every good part. Is it misfiled, or its defect too small?")
    held_out: list[dict[str, Any]] = [
        {
            "digest": part.source.digest,
            "defective": True,
            "score": float(score),
            "rejected": bool(score > calibration.threshold),
            "kind": kind,
            "learners": {},
        }
        for part, score, kind in zip(defects.parts, after, taught.named, strict=True)
        if part.picture.split != "reviewed" or calibration.threshold == taught_threshold
    ]
    teaching = {
        "defects": len(defects.parts),
        "caught_untaught": int(((before > untaught_threshold) | flawed).sum()),
        "caught_taught": int((after > taught_threshold).sum()),
        "weight": taught.lesson.weight,
        "like_good_parts": len(ordinary),
    }
    return {"held_out": held_out, "teaching": teaching}
