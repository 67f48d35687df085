"""Learns a tray from whole frames, and cuts its pockets out, so that the rest of training sees single parts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.heat import Region, overlay
from edged.model.locating.locator import make_locator
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.manifest import TraySpec
from edged.model.pixels import size_with_area
from edged.model.tray import Tray, cut_pocket
from edged.model.view import View
from edged.parallel import ordered_map
from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame, write_picture
from edged_export.data.survey import PartPicture, describe
from edged_export.framing import masks
from edged_export.framing.choice import WHOLE_FRAME, frame_spec, read_examples
from edged_export.framing.pockets import Layout, layouts
from edged_export.framing.scene import learn_scene
from edged_export.options import Options
from edged_export.progress import note, progress

MIN_TRAYS, MAX_EXAMPLES = 3, 40
# Pockets are sought on a picture with about this many pixels a side for each, within these limits for the whole.
POCKET_SIDE, MIN_SIDE, MAX_SIDE = 48, 160, 400
MAX_GOOD_POCKETS = 3000


class TrayPaths(NamedTuple):
    work: Path
    """The pockets are saved here while training lasts."""
    error_picture: Path
    """For a picture of what was found, if that is not the count that was given."""


class Pockets(NamedTuple):
    tray: Tray
    parts: list[PartPicture]
    """Of a defective tray these are all the pockets in which its defect may lie."""
    options: Options
    """With `roi` and `ignore` as they apply to one pocket."""


def cut_into_pockets(usable: Sequence[PartPicture], options: Options, paths: TrayPaths) -> Pockets:
    work, error_picture = paths
    good = sorted((part for part in usable if not part.defective), key=lambda part: part.colour_digest)
    if len(good) < MIN_TRAYS:
        raise BadInput(f"--parts needs at least {MIN_TRAYS} pictures of good trays to train on; found {len(good)}")
    examples = [part for part in good if not part.may_be_spared] if len(good) > 2 * MIN_TRAYS else good
    tray = _learn_tray(examples or good, options, error_picture)
    chosen = good[: MAX_GOOD_POCKETS // options.parts] + [part for part in usable if part.defective]
    cut = progress(ordered_map(lambda part: _cut(part, tray, work), chosen), "Cutting out the parts", len(chosen))
    # A part that shows in a good tray and again, unchanged, in a defective one is good.
    by_content: dict[str, PartPicture] = {}
    for part in (part for pockets in cut for part in pockets):
        by_content.setdefault(part.digest, part)
    parts = sorted(by_content.values(), key=lambda part: part.digest)
    first = min(good, key=lambda part: part.picture.path)
    ignore = options.ignore and _mask_of_one_pocket(options.ignore, tray, first, work)
    return Pockets(tray, parts, replace(options, roi=None, ignore=ignore))


def _learn_tray(good: Sequence[PartPicture], options: Options, error_picture: Path) -> Tray:
    spec = frame_spec(good, options, grey=False)
    examples, plain = read_examples(good[:MAX_EXAMPLES], spec), View(spec)
    frames = examples.pyramids(plain, None)
    view, poses = plain, [Pose(0, 0, 0)] * len(frames)
    if scene := learn_scene(frames):
        view = View(spec.model_copy(update={"locator": scene.spec}), scene.pictures)
        poses = list(map(make_locator(scene.spec, scene.pictures).pose, frames))
    x, y, _ = scene.spec.usual if scene else (0, 0, 0)
    window = Window(-x, -y, plain.area.right - x, plain.area.bottom - y)
    size = size_with_area(window.shape, min(max(POCKET_SIDE * math.sqrt(options.parts), MIN_SIDE), MAX_SIDE))
    scale = np.divide(window.shape, size)

    def tray_of(layout: Layout) -> Tray:
        centres = (layout.centres * scale + window[:2]).tolist()
        return Tray(TraySpec(input=view.spec, centres=centres, pocket_size=tuple(layout.size * scale)), view)

    found = layouts([frame.cut(Placement(pose, window), size) for frame, pose in zip(frames, poses, strict=True)])
    if right := next((layout for layout in found if len(layout.centres) == options.parts), None):
        return tray_of(right)
    frame, count = good[0].read(), len(found[0].centres) if found else 0
    write_picture(error_picture, _drawn(frame, tray_of(found[0]) if found else None))
    raise BadInput(
        f"--parts {options.parts}: the good pictures show {count or 'no set of'} like parts; see {error_picture}. "
        "Every pocket must be filled, and the tray lie in about the same place. --roi leaves out what lies round it"
    )


def _drawn(frame: Frame, tray: Tray | None) -> Array:
    boxes = tray.pockets(frame)[0] if tray else []
    regions = [
        Region(x=x + 2, y=y + 2, width=right - x - 4, height=bottom - y - 4, score=0) for x, y, right, bottom in boxes
    ]
    return overlay(frame.pixels, None, regions, longest=1600)


def _cut(whole: PartPicture, tray: Tray, work: Path) -> list[PartPicture]:
    frame = whole.read()
    try:
        boxes, _ = tray.pockets(frame)
    except BadInput as error:
        note(f"Skipping {whole.picture.path}: {error}")
        return []
    mask, parts = whole.picture.read_mask(frame.size), []
    for number, box in enumerate(boxes, 1):
        name, own_mask = f"{whole.digest}-{number}", None
        if mask is not None and mask.any():
            if not (marked := cut_pocket(Frame(mask), box).pixels).any():
                continue
            own_mask = write_picture(work / "masks" / f"{name}.png", marked.astype(np.uint8) * 255)
        pocket = cut_pocket(frame, box)
        file, *geometry = write_frame(work, name, pocket, uncompressed=True)
        picture = replace(
            whole.picture, path=file, geometry=next(iter(geometry), None), mask=own_mask, is_eyecandies=False
        )
        parts.append(replace(describe(picture, pocket), bits=whole.bits, whole=whole, pocket=number))
    return parts


def _mask_of_one_pocket(path: Path, tray: Tray, example: PartPicture, work: Path) -> Path:
    """What is white in any pocket is ignored in all of them."""
    mask = masks.read_mask(path, View(tray.view.spec.model_copy(update={"roi": WHOLE_FRAME, "locator": None})))
    frame = example.read()
    mask = cv2.resize(mask, frame.size, interpolation=cv2.INTER_NEAREST)
    joined = np.max([cut_pocket(Frame(mask), box).pixels for box in tray.pockets(frame)[0]], axis=0)
    if not joined.any():
        raise BadInput(f"--ignore {path} covers none of the parts, and nothing else is inspected: leave it out")
    return write_picture(work / "ignore.png", joined)
