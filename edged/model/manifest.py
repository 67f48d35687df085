"""`manifest.json`: what a model file says about itself. docs/architecture.md describes the format."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from edged.model.kinds import MAX_KINDS

FORMAT_VERSION = 2
MAX_INPUT_SIDE = 8192
MAX_POCKETS = 256

Side = Annotated[int, Field(ge=1, le=MAX_INPUT_SIDE)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
GraphName = Literal["main", "colour_only"]
NonNegative = Annotated[float, Field(ge=0)]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]


def _require_area(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if box[2] - box[0] < 1 or box[3] - box[1] < 1:
        raise ValueError("the box is empty")
    return box


Box = Annotated[tuple[Coordinate, Coordinate, Coordinate, Coordinate], AfterValidator(_require_area)]
"""Left, top, right and bottom."""


class ManifestSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GeometrySpec(ManifestSection):
    form: Literal["depth", "xyz"]
    distance: Positive
    """The typical distance to the sensor in training, in the sensor's units."""
    min_coverage: Share
    specks_are_holes: bool = False


class PartSpec(ManifestSection):
    """How one part is told from its background. Differences are in grey levels."""

    contrast: int = Field(ge=1, le=100)
    """A pixel that differs from the background by more belongs to the part."""
    share: Share
    """How much of the searched area a good part covers."""
    usual_match: float
    """Most good parts correlate with the template at least this well."""
    max_cut: Share
    """How much of the part may lie outside the frame."""
    max_beside: NonNegative
    """A larger difference beside the part is a foreign object."""
    background_counts: bool = False
    """What lies round the part may be the product too, as round a hole in a plate. The model sees all of it."""


class LocatorSpec(ManifestSection):
    """Lengths are in pixels of a typical training picture, and turns in degrees."""

    part: PartSpec | None
    """None for a scene, which is followed as a whole."""
    loose: bool
    """Good parts land in different places."""
    turns: bool
    """The turn can be measured, which it cannot for a plain disc."""
    usual: tuple[Coordinate, Coordinate, Coordinate]
    """The median pose in training: x, y and turn."""
    shift_spread: NonNegative
    turn_spread: NonNegative
    turn_range: NonNegative
    """How far from the usual turn good parts lay."""
    template_window: Box
    window: Box
    """What the model sees. Both windows are in the part's own coordinates."""


class LightSpec(ManifestSection):
    cells: list[Annotated[int, Field(ge=0)]] = Field(min_length=1)
    """Of `light.cell_levels`, those that were steadiest in training."""
    levels: list[Positive]
    """The typical level of each."""
    range: tuple[Positive, Positive]
    """Of the brightness of good pictures, which is 1 for a typical one."""
    spread: NonNegative

    @model_validator(mode="after")
    def _a_level_for_each_cell(self) -> Self:
        if len(self.levels) != len(self.cells):
            raise ValueError("cells and levels differ in length")
        return self


class InputSpec(ManifestSection):
    width: Side
    height: Side
    channels: Literal[1, 3]
    bits: int = Field(ge=8, le=16)
    """The significant bits of a 16-bit frame."""
    frame_size: tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(ge=1)]]
    """The width and height of a typical training picture."""
    aspects: tuple[Positive, Positive]
    """The least and greatest width / height in training."""
    min_pixels: int = Field(ge=1)
    """The size of the smallest training picture."""
    roi: tuple[Share, Share, Share, Share] = (0, 0, 1, 1)
    """Left, top, right and bottom, as shares of the frame: the searched area."""
    geometry: GeometrySpec | None = None
    locator: LocatorSpec | None = None
    """None for a texture: the model sees the whole searched area."""
    light: LightSpec | None = None

    @property
    def pixel_covers(self) -> tuple[float, float]:
        """How many pixels of a training picture lie across one of the model's, and how many down it."""
        left, top, right, bottom = self.roi
        width, height = self.frame_size[0] * (right - left), self.frame_size[1] * (bottom - top)
        if self.locator:
            left, top, right, bottom = self.locator.window
            width, height = right - left, bottom - top
        return width / self.width, height / self.height


class TraySpec(ManifestSection):
    """Lengths are in pixels of a typical training picture."""

    input: InputSpec
    """Of the whole frame. Its locator, if it has one, follows the tray."""
    centres: list[tuple[Coordinate, Coordinate]] = Field(min_length=2, max_length=MAX_POCKETS)
    """In reading order, and in the tray's own coordinates."""
    pocket_size: tuple[Positive, Positive]


class MillimetreSpec(ManifestSection):
    per_pixel: Positive
    """Of a typical training picture."""
    min_defect: Positive | None = None
    """A shorter blemish fails no part."""


class HealthSpec(ManifestSection):
    """The least and greatest value among the training pictures."""

    brightness: tuple[float, float]
    contrast: tuple[float, float]
    sharpness: tuple[float, float]


class Calibration(ManifestSection):
    """How a graph's threshold was set, from good parts that it was not fitted on."""

    threshold: float
    rule: str
    map_threshold: float | None = None
    good_parts: int
    good_median: float
    good_spread: float
    supported_false_reject: Share | None = None
    flaw_score: float | None = None
    """The least score of a part in which locating found a flaw. It lies above any sensible threshold."""


class GraphSpec(ManifestSection):
    calibration: Calibration
    probe_scores: list[float] = Field(min_length=1, max_length=16)


class Manifest(ManifestSection):
    format_version: Literal[2] = 2
    name: str = Field(min_length=1, max_length=200)
    method: str
    preset: str
    seed: int
    weights: list[str] = []
    """The pretrained networks inside it, by their names in timm. Each has its own terms of use."""
    kinds: list[Annotated[str, Field(min_length=1, max_length=1024)]] = Field([], max_length=MAX_KINDS)
    """The kinds of defect that it was taught, in the order of the graph's votes."""
    input: InputSpec
    """For a tray, this is of one pocket."""
    tray: TraySpec | None = None
    millimetres: MillimetreSpec | None = None
    health: HealthSpec
    graphs: dict[GraphName, GraphSpec]
    figures: dict[str, Any]
    """Measured in training on pictures that were held out."""
    hashes: dict[str, str] = Field(default_factory=dict)

    @property
    def frame_input(self) -> InputSpec:
        """What the model expects of a whole frame."""
        return self.tray.input.model_copy(update={"light": self.input.light}) if self.tray else self.input
