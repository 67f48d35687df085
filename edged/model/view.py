"""How a model sees a frame: bits, channels, place, size, light and masks. Training and serving share it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from edged.arrays import Array
from edged.codes import Code, UnfitFrame
from edged.model import light
from edged.model.dust import DustFilter
from edged.model.geometry import check_geometry
from edged.model.locating.locator import Flaw, make_locator
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.locating.pyramid import Pyramid
from edged.model.manifest import InputSpec
from edged.model.pixels import Size, eight_bits, grey, resize, significant_bits, size_of, size_with_area
from edged.pictures.frame import Frame
from edged.pictures.relief import relief, without_specks

ASPECT_TOLERANCE = 1.25
IGNORED_GREY = 128
SEEN_STEP = 8
PART_MASK_SIDE = 100

Sample = dict[str, Array]
"""A graph's inputs.

- `pixels`: uint8 [height, width, channels], in BGR order.
- `geometry`, if there is any: float32 [height, width], the height above the background as a share of the
  sensor's distance.
- `seen`, from a model that locates: float32 [height / 8, width / 8], the share of each cell that the frame showed.
"""


@dataclass(frozen=True, slots=True)
class Cut:
    """The pixels of one placement, in the light that the camera had."""

    pixels: Array
    placement: Placement | None = None
    """None if they are the whole searched area."""
    seen: Array | None = None
    """A uint8 mask, if the frame does not show them all."""


@dataclass(frozen=True, slots=True)
class Crop:
    """One placement, ready for the graph."""

    cut: Cut
    sample: Sample
    brightness: float | None


class View:
    def __init__(self, spec: InputSpec, pictures: Mapping[str, Array] | None = None) -> None:
        """docs/architecture.md lists the `pictures`, which are uint8."""
        self.spec, self.pictures = spec, dict(pictures or {})
        self.size = spec.width, spec.height
        self.ignored = self.pictures["ignore"] > 0 if "ignore" in self.pictures else None
        self.typical = resize(self.pictures["typical"], self.size) if "typical" in self.pictures else None
        self.locator = make_locator(spec.locator, self.pictures) if spec.locator else None
        left, top, right, bottom = self.box(*spec.frame_size)
        self.area = Window(0, 0, right - left, bottom - top)
        self.outline: Array | None = None
        """A uint8 mask of the part in the model's input, if there is a background round it."""
        self._dust = None
        if spec.locator and spec.locator.part and not spec.locator.part.background_counts:
            window = Window(*spec.locator.window)
            stored_in = Window(*spec.locator.template_window)
            self.outline = Placement(Pose(0, 0, 0), window).cut(
                self.pictures["outline"], stored_in, self.size, outside=0
            )
            if self.typical is not None:
                frame_side = math.sqrt(math.prod(self.size) * math.prod(self.area.shape) / math.prod(window.shape))
                self._dust = DustFilter(self.outline, self.typical, spec.locator.part.contrast, frame_side)

    def part_mask(self) -> Array | None:
        """A small uint8 picture of the whole frame, with the part in its usual place; None if there is no one part."""
        if not (self.spec.locator and self.spec.locator.part):
            return None
        usual = Placement(Pose(*self.spec.locator.usual), Window(*self.spec.locator.template_window))
        (width, height), (left, top, _, _) = self.spec.frame_size, self.box(*self.spec.frame_size)
        frame = Window(-left, -top, width - left, height - top)
        return usual.paste(self.pictures["outline"], frame, size_with_area((width, height), PART_MASK_SIDE))

    def look(self, frame: Frame) -> tuple[Crop, Flaw | None]:
        """Raises UnfitFrame for a frame that does not fit the model."""
        pixels = self.searched_pixels(frame)
        depth = frame.depth if self.spec.geometry else None
        if self.spec.geometry and depth is not None:
            depth = without_specks(depth) if self.spec.geometry.specks_are_holes else depth
            check_geometry(depth, frame.size, self.spec.geometry)
        cut, flaw = self.cut(pixels, self.size)
        return self._prepare(cut, depth), flaw

    def cut(self, searched_pixels: Array, size: Size) -> tuple[Cut, Flaw | None]:
        if self.locator is None:
            return Cut(resize(searched_pixels, size)), None
        frame = Pyramid(searched_pixels, self.area, self.pictures.get("hidden"))
        location = self.locator.locate(frame)
        placement = location.placement
        return Cut(frame.cut(placement, size), placement, frame.seen(placement, size)), location.flaw

    def sample(self, frame: Frame) -> Sample:
        crop, _ = self.look(frame)
        return crop.sample

    def searched_pixels(self, frame: Frame) -> Array:
        """The searched area, with the model's bits and channels."""
        self.check_shape(*frame.size)
        return self.as_model_pixels(self.crop(frame.pixels))

    def as_model_pixels(self, pixels: Array) -> Array:
        pixels = self._eight_bits(pixels)
        if self.spec.channels == 1:
            return grey(pixels)
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The searched area's left, top, right and bottom in a frame of this size."""
        left, top, right, bottom = self.spec.roi
        x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
        return x, y, max(round(right * width), x + 1), max(round(bottom * height), y + 1)

    def crop(self, array: Array) -> Array:
        left, top, right, bottom = self.box(array.shape[1], array.shape[0])
        return array[top:bottom, left:right]

    def _prepare(self, cut: Cut, depth: Array | None) -> Crop:
        pixels, brightness = cut.pixels, None
        if self.spec.light and self.typical is not None:
            brightness = light.brightness(light.cell_levels(pixels), self.spec.light)
            pixels = light.corrected(pixels, brightness, self.spec.light, self.typical)
        if cut.seen is not None and self.typical is not None:
            # A network sees past the edge of each patch, so what the frame lacks must look ordinary.
            pixels = cv2.copyTo(pixels, cut.seen, self.typical.copy())
        if self._dust:
            pixels = self._dust(pixels)
        sample = {"pixels": pixels.reshape(self.spec.height, self.spec.width, -1)}
        if (heights := self._heights(depth, cut.placement)) is not None:
            sample["geometry"] = heights
        if self.ignored is not None:
            sample["pixels"][self.ignored] = IGNORED_GREY
            if heights is not None:
                heights[self.ignored] = 0
        if cut.placement:
            sample["seen"] = whole_seen(self.spec)
            if cut.seen is not None:
                sample["seen"] *= resize(cut.seen, size_of(sample["seen"])) / np.float32(255)
        return Crop(cut, sample, brightness)

    def _heights(self, depth: Array | None, placement: Placement | None) -> Array | None:
        if depth is None or self.spec.geometry is None:
            return None
        depth = self.crop(depth)
        if placement is None:
            return relief(depth, self.size) / self.spec.geometry.distance
        # The plane is fitted to the area's rim, so the whole area is needed, but no finer than the model sees it.
        window_share = np.prod(placement.window.shape) / np.prod(self.area.shape)
        enough = size_with_area(self.area.shape, (self.size[0] * self.size[1] / window_share) ** 0.5)
        heights = relief(depth, min(enough, size_of(depth)))
        return placement.cut(heights, self.area, self.size) / self.spec.geometry.distance

    def check_shape(self, width: int, height: int) -> None:
        low, high = self.spec.aspects
        too_small = width * height < min(self.spec.min_pixels, self.spec.width * self.spec.height) / 2
        if too_small or not low / ASPECT_TOLERANCE <= width / height <= high * ASPECT_TOLERANCE:
            trained = "x".join(map(str, self.spec.frame_size))
            cause = ", and needs more pixels" if too_small else ""
            raise UnfitFrame(
                Code.WRONG_SHAPE,
                f"wrong shape: the frame is {width}x{height}, the model was trained on {trained}{cause}",
            )

    def _eight_bits(self, pixels: Array) -> Array:
        if pixels.dtype == np.uint8:
            return pixels
        bits, needed = self.spec.bits, significant_bits(pixels)
        if needed > bits:
            raise UnfitFrame(
                Code.WRONG_BIT_DEPTH, f"wrong bit depth: the frame uses {needed} bits, the model was trained on {bits}"
            )
        return eight_bits(pixels, bits)


def whole_seen(spec: InputSpec) -> Array:
    return np.ones((spec.height // SEEN_STEP, spec.width // SEEN_STEP), np.float32)
