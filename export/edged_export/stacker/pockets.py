"""The stacker learns from labelled parts, and a defective tray does not say which of its parts is bad."""

from collections.abc import Sequence

import numpy as np

from edged.model.view import Sample, View
from edged_export.data.samples import Samples, stack_outputs
from edged_export.data.survey import PartPicture
from edged_export.stacker.features import cells_session
from edged_export.stacker.novelty import Novelty
from edged_export.stacker.presets import Preset

MAX_GOOD = 300


def unlabelled_pockets(parts: Sequence[PartPicture], view: View, preset: Preset) -> list[PartPicture]:
    """Of each defective tray, all but the pocket that is least like a good part."""
    doubtful = [part for part in parts if part.defective and part.whole]
    if not doubtful:
        return []
    good = [part for part in parts if not part.defective][:MAX_GOOD]
    samples = Samples(view)
    session = cells_session(view.spec, preset)
    cells = stack_outputs(samples.map(session, good, "Scattering"), len(good))["cells"]
    novelty = Novelty.fit(cells, np.arange(len(good)), np.zeros(len(good), int))

    def score(sample: Sample) -> float:
        return float(novelty(session(sample)["cells"][None])[0, 0])

    return list(set(doubtful) - set(samples.worst_pockets(doubtful, score)))
