"""`manifest.json`: what a model file says about itself. docs/architecture.md describes the format."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1
MAX_INPUT_SIDE = 8192

Side = Annotated[int, Field(ge=1, le=MAX_INPUT_SIDE)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
GraphName = Literal["main", "colour_only"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GeometrySpec(Record):
    form: Literal["depth", "xyz"]
    distance: Positive
    """The typical distance to the sensor in training, in the sensor's units."""
    min_coverage: Share


class InputSpec(Record):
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
    """Left, top, right and bottom, as shares of the frame."""
    geometry: GeometrySpec | None = None


class HealthSpec(Record):
    """The least and greatest value among the training pictures."""

    brightness: tuple[float, float]
    contrast: tuple[float, float]
    sharpness: tuple[float, float]


class Calibration(Record):
    """How a graph's threshold was set, from good parts that it was not fitted on."""

    threshold: float
    rule: str
    map_threshold: float | None = None
    good_parts: int
    good_median: float
    good_spread: float
    supported_false_reject: Share | None = None


class GraphSpec(Record):
    calibration: Calibration
    probe_scores: list[float] = Field(min_length=1, max_length=16)


class Manifest(Record):
    format_version: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    method: str
    preset: str
    seed: int
    input: InputSpec
    health: HealthSpec
    graphs: dict[GraphName, GraphSpec]
    figures: dict[str, Any]
    """Measured in training on pictures that were held out."""
    hashes: dict[str, str] = Field(default_factory=dict)
