"""Which of a product's pictures fusion may learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edged.errors import BadInput
from edged_export.data.layouts import FUSION_MIN_GOOD
from edged_export.data.survey import PartPicture
from edged_export.options import Options

# A plain folder with defects and this many good parts keeps one in six of them back, to measure on.
MIN_GOOD_TO_SPARE = 60
TAUGHT_SPLITS = ("train", "unsplit", "reviewed")


@dataclass(frozen=True)
class Selection:
    good: list[PartPicture]
    """Reviewed parts first, then the rest shuffled, so that any prefix is a fair sample."""
    defects: list[PartPicture]
    """To be taught. They never enter the bank."""


def select(parts: Sequence[PartPicture], options: Options) -> Selection:
    good = [part for part in parts if not part.defective and part.picture.split in ("train", "unsplit")]
    if len(good) >= MIN_GOOD_TO_SPARE and any(part.defective and part.picture.split == "unsplit" for part in parts):
        good = [part for part in good if not part.may_be_spared]
    if len(good) < (needed := options.shots or FUSION_MIN_GOOD):
        raise BadInput(f"fusion needs at least {needed} good pictures to train on, all different; found {len(good)}")
    good.sort(key=lambda part: part.colour_digest)  # so that file names change nothing
    good = [good[index] for index in np.random.default_rng(options.seed).permutation(len(good))[: options.shots]]
    reviewed = [part for part in parts if part.picture.split == "reviewed"]
    return Selection(
        [part for part in reviewed if not part.defective] + good,
        [part for part in parts if part.defective and part.picture.split in TAUGHT_SPLITS],
    )
