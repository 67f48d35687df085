"""Streams training pictures through the model's view, so that none has to stay in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from edged.arrays import Array
from edged.errors import naming
from edged.model import health
from edged.model.inspector import inspected_mask
from edged.model.manifest import HealthSpec
from edged.model.view import Sample, View
from edged.parallel import ordered_map
from edged_export.data.survey import PartPicture
from edged_export.progress import progress


class Samples:
    def __init__(self, view: View) -> None:
        self.view = view
        self._inspected = inspected_mask(view)
        self._health: dict[str, health.Health] = {}

    def one(self, part: PartPicture) -> Sample:
        with naming(part.picture.path):
            crop, _ = self.view.look(part.read())
        if not part.defective:
            self._health[part.digest] = health.measure(crop.cut.pixels, self._inspected)
        return crop.sample

    def map[T](self, work: Callable[[Sample], T], parts: Sequence[PartPicture], label: str) -> Iterator[T]:
        return progress(ordered_map(lambda part: work(self.one(part)), parts), label, len(parts))

    def worst_pockets(self, pockets: Sequence[PartPicture], score: Callable[[Sample], float]) -> list[PartPicture]:
        """One of each defective tray, which is where its defect is taken to be. A flaw outscores anything."""

        def badness(part: PartPicture) -> float:
            crop, flaw = self.view.look(part.read())
            return math.inf if flaw else score(crop.sample)

        scores = progress(ordered_map(badness, pockets), "Finding the defective pockets", len(pockets))
        worst: dict[str, tuple[float, PartPicture]] = {}
        for part, own in zip(pockets, scores, strict=True):
            if own >= worst.get(part.source.digest, (own, part))[0]:
                worst[part.source.digest] = own, part
        return [part for _, part in worst.values()]

    def forget(self, parts: Iterable[PartPicture]) -> None:
        """These were not good parts after all."""
        for part in parts:
            self._health.pop(part.digest, None)

    def health_spec(self) -> HealthSpec:
        """Of the good pictures streamed so far, less the oddest one in a hundred."""
        measured = np.array(list(self._health.values()))
        low, high = (
            np.quantile(measured, 0.01, axis=0, method="lower"),
            np.quantile(measured, 0.99, axis=0, method="higher"),
        )
        return HealthSpec(**{name: (low[i], high[i]) for i, name in enumerate(health.Health._fields)})


def stack_outputs(
    outputs: Iterable[dict[str, Array]], count: int, dtype: type[np.floating] = np.float32
) -> dict[str, Array]:
    """A graph's outputs for `count` parts, as one array each, filled as they arrive."""
    stacked: dict[str, Array] = {}
    for row, values in enumerate(outputs):
        for name, value in values.items():
            if name not in stacked:
                stacked[name] = np.empty((count, *value.shape), dtype)
            stacked[name][row] = value
    return stacked
