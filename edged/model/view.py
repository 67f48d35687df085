"""How a model sees a frame: bits, channels, region, size and mask. Training and serving share it."""

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.manifest import GeometrySpec, InputSpec
from edged.pictures.frame import Frame
from edged.pictures.relief import coverage, relief, typical_distance

ASPECT_TOLERANCE = 1.25
DISTANCE_TOLERANCE = 2.0
IGNORED_GREY = 128

Sample = dict[str, Array]
"""A graph's inputs: `pixels`, uint8 [height, width, channels] in BGR order, and perhaps
`geometry`, float32 [height, width], the height above the background as a share of the sensor's distance."""


class View:
    def __init__(self, spec: InputSpec, ignored: Array | None = None) -> None:
        """`ignored` is a boolean mask of the model's size."""
        self.spec = spec
        self.ignored = ignored
        self.size = spec.width, spec.height

    def sample(self, frame: Frame) -> Sample:
        """Raises BadInput for a frame that does not fit the model."""
        self._check_shape(*frame.size)
        pixels = self._eight_bits(self.crop(frame.pixels))
        if self.spec.channels == 1 and pixels.ndim == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        elif self.spec.channels == 3 and pixels.ndim == 2:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
        pixels = resize(pixels, self.size).reshape(self.spec.height, self.spec.width, -1)
        sample = {"pixels": pixels}
        if self.spec.geometry and frame.depth is not None:
            _check_geometry(frame.depth, frame.size, self.spec.geometry)
            sample["geometry"] = relief(self.crop(frame.depth), self.size) / self.spec.geometry.distance
        if self.ignored is not None:
            pixels[self.ignored] = IGNORED_GREY
            if "geometry" in sample:
                sample["geometry"][self.ignored] = 0
        return sample

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The inspected left, top, right and bottom in a frame of this size."""
        left, top, right, bottom = self.spec.roi
        x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
        return x, y, max(round(right * width), x + 1), max(round(bottom * height), y + 1)

    def crop(self, array: Array) -> Array:
        left, top, right, bottom = self.box(array.shape[1], array.shape[0])
        return array[top:bottom, left:right]

    def _check_shape(self, width: int, height: int) -> None:
        low, high = self.spec.aspects
        too_small = width * height < min(self.spec.min_pixels, self.spec.width * self.spec.height) / 2
        if too_small or not low / ASPECT_TOLERANCE <= width / height <= high * ASPECT_TOLERANCE:
            trained = "x".join(map(str, self.spec.frame_size))
            cause = ", and needs more pixels" * too_small
            raise BadInput(f"wrong shape: the frame is {width}x{height}, the model was trained on {trained}{cause}")

    def _eight_bits(self, pixels: Array) -> Array:
        if pixels.dtype == np.uint8:
            return pixels
        bits, needed = self.spec.bits, significant_bits(pixels)
        if needed > bits:
            raise BadInput(f"wrong bit depth: the frame uses {needed} bits, the model was trained on {bits}")
        return eight_bits(pixels, bits)


def significant_bits(pixels: Array) -> int:
    """The smallest camera format (8, 10, 12, 14 or 16 bits) that holds these values."""
    if pixels.dtype == np.uint8:
        return 8
    return max(8, (int(pixels.max()).bit_length() + 1) // 2 * 2)


def eight_bits(pixels: Array, bits: int) -> Array:
    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))


def resize(pixels: Array, size: tuple[int, int]) -> Array:
    """A new array to which every source pixel has contributed.

    Halving, then one bilinear step, is several times as fast as INTER_AREA at an odd ratio.
    """
    while True:
        height, width = pixels.shape[:2]
        half = [(have + 1) // 2 if have >= 2 * want else have for have, want in zip((width, height), size, strict=True)]
        if half == [width, height]:
            return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR)


def geometry_form(depth: Array) -> str:
    return "depth" if depth.dtype == np.uint16 else "xyz"


def _check_geometry(depth: Array, size: tuple[int, int], spec: GeometrySpec) -> None:
    if abs(depth.shape[1] / depth.shape[0] * size[1] / size[0] - 1) > 0.03:
        raise BadInput(
            f"wrong geometry size: {depth.shape[1]}x{depth.shape[0]} does not cover the {size[0]}x{size[1]} picture"
        )
    if (seen := coverage(depth)) < spec.min_coverage / 3 or seen == 0:
        raise BadInput(f"geometry missing: the sensor saw {seen:.0%} of the frame")
    form, distance = geometry_form(depth), typical_distance(depth)
    if form != spec.form or not 1 / DISTANCE_TOLERANCE < distance / spec.distance < DISTANCE_TOLERANCE:
        raise BadInput(
            f"wrong geometry units: the frame has {form} values near {distance:.4g}, "
            f"the model was trained on {spec.form} values near {spec.distance:.4g}"
        )
