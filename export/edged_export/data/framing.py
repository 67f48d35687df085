"""Chooses how a model will see frames, from the training pictures and the user's options."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_low, mode

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.model.manifest import MAX_INPUT_SIDE, GeometrySpec, InputSpec
from edged.model.view import View
from edged.pictures.reading import read_pixels
from edged_export.data.survey import Part
from edged_export.options import Options
from edged_export.progress import note

MIN_SIDE = 32
MIN_REGION_SIDE = 8
# A mask may have this share of pixels that are neither black nor white, at its edges.
MAX_GREY_SHARE = 0.05


def choose_view(parts: Sequence[Part], options: Options, *, side: int, step: int, square: bool, grey: bool) -> View:
    """The input has about `side` × `side` pixels a tile, in multiples of `step`.

    Unless `square`, it keeps the pictures' aspect ratio: squeezing a long picture loses thin defects.
    """
    sizes = sorted((part.size for part in parts), key=lambda size: size[0] / size[1])
    width, height = sizes[len(sizes) // 2]
    if not any(part.exposure[1] for part in parts):
        raise BadInput(f"every picture is one flat colour, like {parts[0].picture.path}: is the camera seeing?")
    roi = _roi_shares(options.roi, width, height)
    aspect = 1 if square else width * (roi[2] - roi[0]) / (height * (roi[3] - roi[1]))
    lengths = [max(MIN_SIDE, round((options.size or side) * aspect**power / step) * step) for power in (0.5, -0.5)]
    lengths = [min(length, MAX_INPUT_SIDE) for length in lengths]
    if max(lengths) * options.tiles > MAX_INPUT_SIDE:
        raise BadInput(f"--size and --tiles make the input over the limit of {MAX_INPUT_SIDE} pixels a side")
    spec = InputSpec(
        width=lengths[0] * options.tiles,
        height=lengths[1] * options.tiles,
        channels=1 if grey or all(part.grey for part in parts) else 3,
        bits=options.bits or max((part.bits for part in parts if part.bits), default=16),
        frame_size=(width, height),
        aspects=(sizes[0][0] / sizes[0][1], sizes[-1][0] / sizes[-1][1]),
        min_pixels=min(w * h for w, h in sizes),
        roi=roi,
        geometry=_geometry_spec(parts),
    )
    return View(spec, _ignore_mask(options.ignore, View(spec)) if options.ignore else None)


def _roi_shares(roi: tuple[int, int, int, int] | None, width: int, height: int) -> tuple[float, float, float, float]:
    x, y, w, h = roi or (0, 0, width, height)
    if min(x, y) < 0 or min(w, h) < 1 or x + w > width or y + h > height:
        raise BadInput(f"--roi {x},{y},{w},{h} (x, y, width, height) is not inside the {width}x{height} pictures")
    if min(w, h) < MIN_REGION_SIDE:
        what = "--roi, which is in pixels, gives" if roi else "the pictures are"
        raise BadInput(f"{what} {w}x{h}; at least {MIN_REGION_SIDE} pixels a side are needed")
    return x / width, y / height, (x + w) / width, (y + h) / height


def _geometry_spec(parts: Sequence[Part]) -> GeometrySpec | None:
    facts = [part.depth for part in parts if part.depth and part.depth.coverage]
    if not facts:
        return None
    if 2 * len(facts) < len(parts):
        lacking = next(part.picture.path for part in parts if not part.has_geometry)
        raise BadInput(
            f"only {len(facts)} of {len(parts)} pictures have geometry ({lacking} has none): "
            "add the rest, or train with --no-geometry"
        )
    form = mode(fact.form for fact in facts)
    return GeometrySpec(
        form="depth" if form == "depth" else "xyz",
        distance=median_low(fact.distance for fact in facts if fact.form == form),
        min_coverage=float(np.quantile([fact.coverage for fact in facts], 0.05)),
    )


def _ignore_mask(path: Path, view: View) -> Array:
    """Every model pixel that anything white in the mask can reach."""
    with naming(f"--ignore {path}"):
        mask = np.atleast_3d(read_pixels(path)).max(axis=2)
    width, height = view.spec.frame_size
    if abs(mask.shape[1] / mask.shape[0] * height / width - 1) > 0.03:
        raise BadInput(f"--ignore {path} is {mask.shape[1]}x{mask.shape[0]}; the pictures are {width}x{height}")
    white = view.crop(mask > mask.max() / 2).astype(np.float32)
    touched = (cv2.resize(white, view.size, interpolation=cv2.INTER_AREA) > 0).view(np.uint8)
    reach = 2 * int(np.ceil(max(1, view.spec.width / white.shape[1]))) + 1
    ignored = cv2.dilate(touched, np.ones((reach, reach), np.uint8)) > 0
    grey = np.mean((mask > 0.2 * mask.max()) & (mask < 0.8 * mask.max()))
    if not 0 < ignored.mean() < 0.98 or grey > MAX_GREY_SHARE:
        raise BadInput(f"--ignore {path} must be white where the model should not look, and black everywhere else")
    note(f"Ignoring {ignored.mean():.1%} of the inspected region")
    return ignored
