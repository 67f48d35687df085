"""A graph's map, brought back to the frame's own coordinates: as regions, and as a picture."""

from dataclasses import dataclass
from typing import TypedDict

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.view import eight_bits, resize, significant_bits

MAX_REGIONS = 8


class Region(TypedDict):
    x: int
    y: int
    width: int
    height: int
    score: float


@dataclass(frozen=True, slots=True)
class Heat:
    values: Array
    """float32 [rows, columns], covering `box`."""
    box: tuple[int, int, int, int]
    threshold: float
    """The level that good parts stay under."""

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


def overlay(pixels: Array, heat: Heat | None, regions: list[Region], longest: int | None = None) -> Array:
    """An 8-bit BGR picture for people, at most `longest` pixels long, tinted where the map is hot."""
    height, width = pixels.shape[:2]
    scale = min(1, longest / max(width, height)) if longest else 1
    size = max(1, round(width * scale)), max(1, round(height * scale))
    picture = resize(pixels, size)
    picture = eight_bits(picture, significant_bits(picture))
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    if heat is not None:
        values = heat.over_frame((width, height), size)
        # 0.3 at the threshold, fading out below it, and 1 at the peak of a strong defect.
        span = max((heat.threshold - float(heat.values.min())) / 2, 1e-6)
        levels = [heat.threshold - span / 3, heat.threshold, max(float(heat.values.max()), heat.threshold + span)]
        warmth = np.interp(values, levels, [0, 0.3, 1])
        colours = cv2.applyColorMap((warmth * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)
        opacity = np.minimum(warmth, 0.5).astype(np.float32)
        picture = cv2.blendLinear(picture, colours, 1 - opacity, opacity)
    for region in regions:
        box = [round(value * scale) for value in (region["x"], region["y"], region["width"], region["height"])]
        cv2.rectangle(picture, box, (255, 255, 0), max(1, size[0] // 300))
    return picture
