"""Fusion's presets: sets of settings for one implementation."""

from dataclasses import dataclass, replace

from edged.model.thresholds import HEAVIER_TAIL
from edged_export.framing.choice import InputShape
from edged_export.options import Options


@dataclass(frozen=True)
class Preset:
    side: int
    """The model's input is about this many pixels a side."""
    square: bool
    locate: bool
    """Find the part, and undo changes of light."""
    backbones: tuple[str, ...]
    """Their features are joined, patch by patch."""
    backbone_share: float
    """The backbone sees the input at this share of its size."""
    stride: int
    """Of the grid of patches, in the backbone's pixels."""
    colour_width: int
    geometry_width: int
    place_weight: float
    """What a step across the whole picture adds to the distance between two patches in the memory."""
    whiten: bool
    """Reduce features by whitened PCA; otherwise by a random projection, which keeps their distances."""
    bank_share: float
    max_bank: int
    neighbours: int
    """With more than one, a patch is compared with their best blend."""
    search_share: float
    """Neighbours are sought along this share of the features, the strongest ones."""
    critic: bool
    auxiliary: str
    folds: int
    """Cross-fitting folds for calibration; with 1, a share of the parts is held out instead."""
    bounded_rule: bool
    """TC-MAF's rule and its cross-modal branch. Otherwise the strongest evidence counts, from more branches."""
    part_side: int | None = None
    """In place of `side`, for a small located part."""
    shallow_geometry: bool = False
    """Normals pass through the first backbone alone, and leave it a stage before colour does."""
    tail_heaviness: float = HEAVIER_TAIL
    """Of the scores of good parts. It keeps the false-reject rate true on nine public sets."""
    transformer: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    steps: int = 1000

    @property
    def learns(self) -> bool:
        """Defects and reviewed frames may change its scores. TC-MAF as published only learns their names."""
        return not self.bounded_rule

    @property
    def weights(self) -> list[str]:
        return [*self.backbones, self.transformer] if self.auxiliary == "dinomaly" else list(self.backbones)

    @property
    def input_shape(self) -> InputShape:
        return InputShape(
            self.side, step=16, square=self.square, grey=False, locate=self.locate, part_side=self.part_side
        )


PRESETS = {
    "paper": Preset(
        side=448,
        square=True,
        locate=False,
        backbones=("wide_resnet50_2.tv_in1k",),
        backbone_share=288 / 448,
        stride=8,
        colour_width=384,
        geometry_width=384,
        place_weight=0,
        whiten=False,
        bank_share=0.1,
        max_bank=40_000,
        neighbours=1,
        search_share=1,
        critic=False,
        auxiliary="dinomaly",
        folds=1,
        bounded_rule=True,
    ),
    "line": Preset(
        side=384,
        part_side=272,
        square=False,
        locate=True,
        backbones=("mobilenetv3_large_100.ra_in1k",),
        backbone_share=1,
        stride=16,
        colour_width=126,
        geometry_width=64,
        place_weight=18,
        whiten=True,
        bank_share=0.5,
        max_bank=2048,
        neighbours=16,
        search_share=0.36,
        critic=True,
        auxiliary="gaussian",
        folds=4,
        bounded_rule=False,
        shallow_geometry=True,
    ),
}
# Networks that were trained apart make different mistakes. Each alone, or a larger picture, gains nothing.
PRESETS["thorough"] = replace(
    PRESETS["line"],
    side=416,
    part_side=None,
    backbones=(*PRESETS["line"].backbones, "efficientnet_b0.ra_in1k", "resnet18.tv_in1k"),
    colour_width=190,
    max_bank=4096,
    folds=6,
    tail_heaviness=0.95,
)


def choose_preset(options: Options) -> Preset:
    preset = PRESETS[options.preset]
    auxiliary = options.auxiliary or preset.auxiliary
    return replace(
        preset,
        backbones=(options.backbone,) if options.backbone else preset.backbones,
        auxiliary=auxiliary,
        steps=options.steps or preset.steps,
        max_bank=preset.max_bank * options.tiles,
        folds=1 if auxiliary == "dinomaly" else preset.folds,  # too slow to train several times
    )
