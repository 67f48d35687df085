"""The stacker's presets: two sets of settings for one implementation."""

from dataclasses import dataclass
from typing import Literal

from edged_export.framing.choice import InputShape

Statistic = Literal["mean", "maximum", "deviation"]


@dataclass(frozen=True)
class Preset:
    angles: int
    statistics: tuple[Statistic, ...]
    """How each scattering path is pooled over the picture."""
    shrink: int
    """The PCA branch sees the picture this many times smaller."""
    trees: int
    square: bool
    locate: bool
    novelty: bool
    cross_validated: bool
    """Choices, threshold and figures by nested cross-validation, in place of one 6:2:2 split."""
    side: int = 128
    scales: int = 3
    second_order_from: int = 0
    """The second-order paths from the finest scale take half of the graph's time, and catch nothing more."""

    @property
    def input_shape(self) -> InputShape:
        return InputShape(self.side, step=8, square=self.square, grey=True, locate=self.locate)


PRESETS = {
    "paper": Preset(8, ("mean",), shrink=1, trees=200, square=True, locate=False, novelty=False, cross_validated=False),
    "line": Preset(
        4,
        ("mean", "maximum", "deviation"),
        shrink=4,
        trees=64,
        square=False,
        locate=True,
        novelty=True,
        cross_validated=True,
        second_order_from=1,
    ),
}
