"""Generated parts: knurled bottle caps on a belt, good or with a defect. They show the pipeline, not its accuracy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edged.arrays import Array
from edged.pictures.writing import write_picture

DEFECTS = ("scratch", "stain", "chip")
RED = (50, 60, 190)
BELT = 48
TRAY_GAP = 0.06


@dataclass(frozen=True)
class Cap:
    pixels: Array
    mask: Array
    """uint8, 255 on the defect."""
    height: Array
    """Above the belt, in pixels."""


def make_cap(
    rng: np.random.Generator, defect: str | None = None, side: int = 256, colour: tuple[int, int, int] = RED
) -> Cap:
    """`defect` is one of DEFECTS, or `dent`, which changes only the height."""
    y, x = (np.mgrid[:side, :side].astype(np.float32) - side / 2 + rng.normal(0, side / 200, (2, 1, 1))) / (0.4 * side)
    radius, angle = np.hypot(x, y), np.arctan2(y, x) + rng.uniform(0, 2 * np.pi)

    def inside(edge: float) -> Array:
        return np.asarray(np.clip((edge - radius) * side / 4, 0, 1))

    knurl = (1 - inside(0.86)) * np.cos(48 * angle)
    height = inside(1) * (0.1 * side * np.clip(9 * (1.04 - radius), 0, 1) + 0.6 * knurl) - 0.01 * side * inside(0.62)
    down, across = np.gradient(cv2.GaussianBlur(height, (0, 0), side / 256))
    shade = 1 + 0.3 * np.tanh(across + down) - 0.1 * (x + y) + 0.1 * knurl + 0.015 * np.cos(90 * radius) * inside(0.6)
    belt = BELT + 12 * cv2.GaussianBlur(rng.normal(size=(side, side)), (0, 0), 2)[..., None]
    cover = inside(1)[..., None]
    pixels = cover * shade[..., None] * colour + (1 - cover) * belt

    mask = _outline(defect, side, rng) if defect else np.zeros((side, side), np.float32)
    if defect == "dent":
        height = height - 0.025 * side * cv2.GaussianBlur(mask, (0, 0), side / 80)
    elif defect:
        look = {"scratch": 0.5 * pixels + 110, "stain": pixels * rng.uniform(0.35, 0.6), "chip": belt}[defect]
        pixels += mask[..., None] * (look - pixels)
    pixels = pixels * rng.normal(1, 0.03) + rng.normal(0, 2, pixels.shape)
    return Cap(pixels.clip(0, 255).astype(np.uint8), (mask > 0.3).astype(np.uint8) * 255, height)


def anywhere_on_the_belt(rng: np.random.Generator, part: Array) -> Array:
    side = len(part)
    belt = (BELT + rng.normal(0, 2.5, (side * 3 // 2, side * 2, 3))).astype(np.uint8)
    top, left = rng.integers([side // 2, side])
    belt[top : top + side, left : left + side] = part
    return np.asarray(belt)


def make_tray(
    rng: np.random.Generator, parts: Sequence[Array | None], columns: int, background: Array | int = BELT
) -> Array:
    """Pictures of one size in rows, each a little off its place. None leaves a pocket empty."""
    height, width, _ = next(part for part in parts if part is not None).shape
    gap = round(TRAY_GAP * max(width, height))
    rows = math.ceil(len(parts) / columns)
    shape = rows * (height + gap) + gap, columns * (width + gap) + gap, 3
    tray = (background + rng.normal(0, 2, shape).astype(np.float32)).clip(0, 255).astype(np.uint8)
    for number, part in enumerate(parts):
        row, column = divmod(number, columns)
        top, left = (
            gap + np.array([row * (height + gap), column * (width + gap)]) + rng.integers(-gap // 2, gap // 2, 2)
        )
        if part is not None:
            tray[top : top + height, left : left + width] = part
    return np.asarray(tray)


def write_caps(
    folder: Path, seed: int, good: int, each_defect: int, side: int = 256, colour: tuple[int, int, int] = RED
) -> Path:
    """A folder for `edged train`."""
    rng = np.random.default_rng(seed)
    for kind, count in {"good": good, **dict.fromkeys(DEFECTS, each_defect)}.items():
        for number in range(count):
            cap = make_cap(rng, None if kind == "good" else kind, side, colour)
            write_picture(folder / kind / f"{kind}-{number:04}.png", cap.pixels)
    return folder


def _outline(defect: str, side: int, rng: np.random.Generator) -> Array:
    mask = np.zeros((side, side), np.uint8)
    heading = np.exp(2j * np.pi * rng.random())
    centre = side / 2 * (1 + 1j) + heading * side * (0.39 if defect == "chip" else rng.uniform(0, 0.22))
    if defect == "scratch":
        points = centre + np.cumsum(np.exp(1j * (rng.uniform(0, 6) + rng.normal(0, 0.25, 6).cumsum()))) * side * 0.025
    else:
        points = centre + np.exp(2j * np.pi * np.arange(9) / 9) * rng.uniform(0.6, 1.2, 9) * side * rng.uniform(
            0.035, 0.06
        )
    corners = np.stack([points.real, points.imag], axis=1).astype(np.int32)
    if defect == "scratch":
        cv2.polylines(mask, [corners], False, (255,), max(1, side // 128), cv2.LINE_AA)
    else:
        cv2.fillPoly(mask, [corners], (255,), cv2.LINE_AA)
    return cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), side / (150 if defect == "stain" else 400))
