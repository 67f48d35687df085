"""A graph's map, brought back to the frame's own coordinates: as regions, and as a picture."""

import math
from dataclasses import dataclass
from typing import NotRequired, Self, TypedDict

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.placement import Placement, Window
from edged.model.pixels import eight_bits, resize, significant_bits, size_of, size_with_area

MAX_REGIONS = 8
# A map is coarse, so the tint of a larger picture is made at about this many pixels a side, and then enlarged.
TINT_SIDE = 1024


class Region(TypedDict):
    x: int
    y: int
    width: int
    height: int
    score: float
    length_mm: NotRequired[float]


@dataclass(frozen=True, slots=True)
class Heat:
    values: Array
    """float32 [rows, columns], covering `box`."""
    box: tuple[int, int, int, int]
    threshold: float
    """The level that good parts stay under."""

    @classmethod
    def of_flaw(cls, where: Array, box: tuple[int, int, int, int], model: Self | None) -> Self:
        """Hottest on the uint8 mask `where`, which covers `box`, with the model's own map, if any, beneath it."""
        if model is None:
            return cls((where > 0).astype(np.float32), box, 0.5)
        left, top, right, bottom = model.box
        shifted = cls(model.values, (left - box[0], top - box[1], right - box[0], bottom - box[1]), model.threshold)
        values = shifted.over_frame((box[2] - box[0], box[3] - box[1]), size_of(where))
        values[where > 0] = 2 * max(float(values.max()), model.threshold) - float(values.min()) + 1e-3
        return cls(values, box, model.threshold)

    def placed(self, placement: Placement, area: Window) -> Self:
        """A map of a placement's window, as an upright map of the frame. `box` was that of the whole `area`."""
        left, top, right, bottom = self.box
        x_scale, y_scale = (right - left) / area.shape[0], (bottom - top) / area.shape[1]
        bounds = placement.bounds()
        x0, x1 = _whole_pixels(bounds.left * x_scale, bounds.right * x_scale, right - left)
        y0, y1 = _whole_pixels(bounds.top * y_scale, bounds.bottom * y_scale, bottom - top)
        covered = Window(x0 / x_scale, y0 / y_scale, x1 / x_scale, y1 / y_scale)
        # Twice as fine as the map, so that a turn loses little of its peaks.
        cell = (placement.window.shape[0] * placement.window.shape[1] / self.values.size) ** 0.5 / 2
        size = max(1, round(covered.shape[0] / cell)), max(1, round(covered.shape[1] / cell))
        # The rim keeps its own value out to the window's edge.
        rimmed = cv2.copyMakeBorder(cv2.resize(self.values, None, fx=2, fy=2), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        values = Placement(placement.pose, placement.window.grown(cell)).paste(
            rimmed, covered, size, cv2.minMaxLoc(rimmed)[0]
        )
        return type(self)(values, (left + x0, top + y0, left + x1, top + y1), self.threshold)

    def regions(self) -> list[Region]:
        """Boxes around what is over the threshold, or else around the peak; the hottest first."""
        peak = float(self.values.max())
        hot = (self.values >= min(self.threshold, peak)).view(np.uint8)
        count, labels = cv2.connectedComponents(hot)
        peaks = np.full(count, -np.inf, np.float32)
        np.maximum.at(peaks, labels[hot > 0].astype(np.intp), self.values[hot > 0])
        left, top, right, bottom = self.box
        across, down = (right - left) / hot.shape[1], (bottom - top) / hot.shape[0]
        regions = []
        for label in np.argsort(-peaks)[: min(count - 1, MAX_REGIONS)]:
            # A strong defect warms its surroundings too, so the box is drawn at half its height.
            level = min((self.threshold + peaks[label]) / 2, peaks[label])
            x, y, width, height = cv2.boundingRect(((labels == label) & (self.values >= level)).view(np.uint8))
            x0, y0 = int(x * across), int(y * down)
            x1, y1 = round((x + width) * across), round((y + height) * down)
            score = float(peaks[label])
            regions.append(Region(x=left + x0, y=top + y0, width=max(1, x1 - x0), height=max(1, y1 - y0), score=score))
        return regions

    def over_frame(self, frame_size: tuple[int, int], size: tuple[int, int]) -> Array:
        """The map over the whole frame, scaled to `size`; the least value outside the inspected region."""
        scale = np.tile(np.divide(size, frame_size), 2)
        left, top, right, bottom = np.round(self.box * scale).astype(int)
        whole = np.full(size[::-1], self.values.min(), np.float32)
        if right > left and bottom > top:
            whole[top:bottom, left:right] = cv2.resize(self.values, (right - left, bottom - top))
        return whole

    def tint(self, values: Array) -> tuple[Array, Array]:
        """The BGR colour and the float32 opacity that show these values of the map to people."""
        # 0.3 at the threshold, fading out below it, and 1 at the peak of a strong defect.
        span = max((self.threshold - float(self.values.min())) / 2, 1e-6)
        levels = [self.threshold - span / 3, self.threshold, max(float(self.values.max()), self.threshold + span)]
        warmth = np.interp(values, levels, [0, 0.3, 1])
        colours = cv2.applyColorMap((warmth * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)
        return colours, np.minimum(warmth, 0.5).astype(np.float32)


@dataclass(frozen=True, slots=True)
class UnplacedHeat:
    """The map of a placement's window. Nobody looks at that of most good parts, so it is placed only on demand."""

    heat: Heat
    placement: Placement
    area: Window

    def placed(self) -> Heat:
        return self.heat.placed(self.placement, self.area)


def _whole_pixels(start: float, end: float, length: int) -> tuple[int, int]:
    """The pixels that a span touches, of `length` in all. There is always one."""
    first = min(max(math.floor(start), 0), length - 1)
    return first, min(max(math.ceil(end), first + 1), length)


def for_display(pixels: Array, longest: int | None = None) -> Array:
    """A new 8-bit picture, at most `longest` pixels long."""
    width, height = size_of(pixels)
    scale = min(1, longest / max(width, height)) if longest else 1
    picture = resize(pixels, (max(1, round(width * scale)), max(1, round(height * scale))))
    return eight_bits(picture, significant_bits(picture))


def overlay(pixels: Array, heat: Heat | None, regions: list[Region], longest: int | None = None) -> Array:
    """An 8-bit BGR picture for people, at most `longest` pixels long, tinted where the map is hot."""
    picture = for_display(pixels, longest)
    size = size_of(picture)
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    if heat is not None:
        tint_size = min(size, size_with_area(size, TINT_SIDE))
        tint = heat.tint(heat.over_frame(size_of(pixels), tint_size))
        colours, opacity = (cv2.resize(layer, size) for layer in tint)
        picture = cv2.blendLinear(picture, colours, 1 - opacity, opacity)
    scale = max(size) / max(size_of(pixels))
    for region in regions:
        box = [round(value * scale) for value in (region["x"], region["y"], region["width"], region["height"])]
        cv2.rectangle(picture, box, (255, 255, 0), max(1, size[0] // 300))
    return picture
