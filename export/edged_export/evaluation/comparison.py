"""Two models on the same parts: which verdicts change, and whether the new one is better."""

from collections.abc import Sequence
from typing import Any

from scipy.special import bdtr

from edged_export.evaluation.rows import Row

# A difference that luck would give less often than this is taken to be real.
CHANCE = 0.05


def compare(old: Sequence[Row], new: Sequence[Row]) -> dict[str, Any]:
    """The two have the same parts, in the same order."""
    changed = [(then, now) for then, now in zip(old, new, strict=True) if then.verdict != now.verdict]
    return {
        "conclusion": _conclusion(old, new),
        "changed": [
            {
                "path": str(now.part.picture.path),
                "label": now.part.picture.kind,
                "before": then.verdict,
                "after": now.verdict,
            }
            for then, now in changed
        ],
    }


def _conclusion(old: Sequence[Row], new: Sequence[Row]) -> str:
    if not new:
        return "The two models cannot be compared, because every picture went into one of them: give others."
    gains, is_real, facts = [], [], []
    for defective, mistake, parts in ((True, "misses", "defects"), (False, "rejects", "good parts")):
        pairs = [
            (then.is_wrong, now.is_wrong) for then, now in zip(old, new, strict=True) if now.part.defective == defective
        ]
        if not pairs:
            facts.append(f"there are no {parts} to measure on")
            continue
        mended, worsened = pairs.count((True, False)), pairs.count((False, True))
        gains.append(mended - worsened)
        luck = 2 * bdtr(min(mended, worsened), mended + worsened, 0.5)  # a sign test, on both sides
        is_real.append(mended != worsened and luck < CHANCE)
        before, after = (sum(column) for column in zip(*pairs, strict=True))
        facts.append(f"it {mistake} {after} of {len(pairs)} {parts} where the old one {mistake} {before}")
    return f"The new model {_judgement(gains, is_real)}: {', and '.join(facts)}."


def _judgement(gains: list[int], is_real: list[bool]) -> str:
    real = {gain > 0 for gain, is_one in zip(gains, is_real, strict=True) if is_one}
    seeming = {gain > 0 for gain in gains if gain}
    if not seeming:
        return "is as good as the old one on these parts"
    if len(real or seeming) == 2:
        return "trades one kind of mistake for the other"
    word = "better" if True in (real or seeming) else "worse"
    return f"is {word}" if real else f"seems {word}, though with so few parts that may be chance"
