"""Synthetic defects on good samples: scratches, stains, misplaced material and dents."""

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.view import Sample

DEFECTS_PER_TILE = 7
DETAIL_CELLS = 48


def with_defects(
    sample: Sample, grid: tuple[int, int], tiles: int, slope: float, rng: np.random.Generator
) -> tuple[Sample, dict[str, Array]]:
    """A copy with defects, and how much each patch changed in each of its ports.

    `slope` is the product's typical change of height from one pixel to the next.
    """
    ports: list[str] = [name for name in ("pixels", "geometry") if name in sample]
    synthetic = sample | {name: sample[name].astype(np.float32) for name in ports}
    choices = [ports] if len(ports) == 1 else [["pixels"], ["geometry"], ports]
    grey = _channel_mean(synthetic["pixels"])
    places = _places(grey, 2 * DEFECTS_PER_TILE * tiles**2, rng)
    for centre, elsewhere in zip(places[::2], places[1::2], strict=True):
        radius, scratch = np.exp(rng.uniform(np.log(3), np.log(36))), rng.random() < 1 / 3
        low = np.maximum(centre - 2 * radius - 12, 0).astype(int)
        window = np.s_[low[1] : int(centre[1] + 2 * radius + 12), low[0] : int(centre[0] + 2 * radius + 12)]
        mask = _outline(grey[window].shape, centre - low, radius, scratch, rng)
        kind = "stain" if scratch else rng.choice(["stain", "rough", "foreign", "bent"])
        # With geometry a defect may show in colour, in shape, or in both.
        shows_in = choices[int(rng.integers(len(choices)))]
        if kind in ("foreign", "bent"):
            turn = cv2.getRotationMatrix2D(
                tuple(centre), rng.uniform(-180, 180) if kind == "foreign" else rng.normal(0, 20), 1
            )
            turn[:, 2] += (turn[:, :2] @ (centre - elsewhere) if kind == "foreign" else rng.normal(0, 5, 2)) - low
        for name in shows_in:
            target = np.atleast_3d(synthetic[name])[window]
            if name == "geometry" and kind != "bent":
                soft = cv2.GaussianBlur(mask, (0, 0), 0.5 if scratch else radius * 0.2)
                target += (
                    rng.choice([-1, -1, 1])
                    * rng.uniform(0.3, 1.5)
                    * slope
                    * (3 if scratch else radius)
                    * soft[..., None]
                )
                continue
            if kind in ("foreign", "bent"):
                filling = cv2.warpAffine(sample[name], turn, mask.shape[::-1], borderMode=cv2.BORDER_REFLECT).reshape(
                    target.shape
                )
            else:
                filling = _tinted(target, kind == "rough", rng)
            target += mask[..., None] * (filling - target)
    synthetic["pixels"] = synthetic["pixels"].round().astype(np.uint8)
    difference = cv2.absdiff(synthetic["pixels"], sample["pixels"]).astype(np.float32)
    changes = {"pixels": _channel_mean(difference) / (cv2.blur(grey, (15, 15)) + 20)}
    if "geometry" in sample:
        changes["geometry"] = 0.1 * np.minimum(np.abs(synthetic["geometry"] - sample["geometry"]) / (3 * slope), 3)
    return synthetic, {
        name: cv2.resize(change, grid[::-1], interpolation=cv2.INTER_AREA).ravel() for name, change in changes.items()
    }


def _channel_mean(pixels: Array) -> Array:
    channels = np.atleast_3d(pixels).shape[2]
    return cv2.transform(pixels, np.full((1, channels), 1 / channels))


def _places(grey: Array, count: int, rng: np.random.Generator) -> Array:
    """(x, y) pairs, mostly where there is detail: on the part, not on the background."""
    small = cv2.resize(grey, (DETAIL_CELLS, DETAIL_CELLS), interpolation=cv2.INTER_AREA)
    detail = cv2.blur(np.abs(cv2.Laplacian(small, -1)), (3, 3)).ravel().astype(np.float64)
    odds = detail + 0.1 * detail.mean() + 1e-6
    rows, columns = np.divmod(rng.choice(len(odds), count, p=odds / odds.sum()), DETAIL_CELLS)
    return np.asarray((np.stack([columns, rows], axis=1) + rng.random((count, 2))) * grey.shape[::-1] / DETAIL_CELLS)


def _outline(shape: tuple[int, ...], centre: Array, radius: float, scratch: bool, rng: np.random.Generator) -> Array:
    mask = np.zeros(shape, np.uint8)
    heading = rng.uniform(0, 2 * np.pi)
    if scratch:
        path = np.cumsum(np.exp(1j * (heading + np.cumsum(rng.normal(0, 0.3, 6))))) * (radius + 6) * 0.45
        points = path - path.mean()
    else:
        angles = np.arange(8) * np.pi / 4
        points = (
            (np.cos(angles) + 1j * np.sin(angles) * rng.uniform(0.3, 1))
            * rng.uniform(0.5, 1.2, 8)
            * radius
            * np.exp(1j * heading)
        )
    corners = (centre + np.stack([points.real, points.imag], axis=1)).astype(np.int32)
    if scratch:
        cv2.polylines(mask, [corners], False, (255,), int(rng.integers(1, 4)), cv2.LINE_AA)
    else:
        cv2.fillPoly(mask, [corners], (255,), cv2.LINE_AA)
    softness = rng.uniform(0.4, 1) if scratch or rng.random() < 0.5 else radius * 0.2 + 0.4
    return cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), softness)


def _tinted(pixels: Array, rough: bool, rng: np.random.Generator) -> Array:
    height, width, channels = pixels.shape
    brightening = rng.choice([-1, -1, 1]) * rng.uniform(0.15, 0.9)
    colour_shift = rng.normal(0, 0.2, channels)
    changes_colour = rng.random() < 0.25
    gain = np.exp(brightening + (colour_shift if changes_colour else np.zeros(channels)))
    grain = cv2.resize(rng.normal(0, rng.uniform(0, 0.25), (height // 4 + 1, width // 4 + 1)), (width, height))
    tinted: Array = pixels * gain
    if rough:
        tinted = tinted * (1 + grain[..., None])
    return np.asarray(np.clip(tinted, 0, 255))
