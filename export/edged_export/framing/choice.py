"""Chooses how a model will see frames, from the training pictures and the user's options."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low, mode

import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.model.locating.placement import Placement, Window
from edged.model.manifest import MAX_INPUT_SIDE, GeometrySpec, InputSpec, LocatorSpec
from edged.model.pixels import Size, resize, size_of, size_with_area
from edged.model.view import View
from edged.parallel import ordered_map
from edged_export.data.survey import PartPicture
from edged_export.framing import masks
from edged_export.framing.lighting import learn_light
from edged_export.framing.subject import Examples, Subject, find_subject
from edged_export.options import Options
from edged_export.progress import note, progress

MIN_SIDE = 32
MIN_REGION_SIDE = 8
# The view is learnt from this many good pictures, each reduced to about this many pixels a side.
EXAMPLES, EXAMPLE_SIDE = 90, 640
TYPICAL_SIDE = 256
# A small part is enlarged this many times at most, unless --size asks for more.
MAX_ENLARGEMENT = 2
# A part gets the smaller input only if that reduces it this many times at most. More would lose the camera's detail.
MAX_REDUCTION = 2
WHOLE_FRAME = (0, 0, 1, 1)


@dataclass(frozen=True)
class InputShape:
    """What a method wants of its input."""

    side: int
    """About this many pixels a side, for each tile."""
    step: int
    """Its sides are multiples of this."""
    square: bool
    """Otherwise it keeps the aspect ratio: squeezing a long picture loses thin defects."""
    grey: bool
    locate: bool
    """Otherwise the model sees the frame as it comes, as in the papers."""
    part_side: int | None = None
    """In place of `side` for a small part, which needs fewer pixels once it is cut out of its background."""


def choose_view(parts: Sequence[PartPicture], options: Options, shape: InputShape) -> View:
    """It is learnt from the first good parts, so they must come in an order that is a fair sample."""
    spec = frame_spec(parts, options, grey=shape.grey)
    if shape.locate:
        examples = read_examples([part for part in parts if not part.defective], spec)
        subject = find_subject(examples, View(spec), options.ignore)
    else:
        subject = Subject.as_it_comes(View(spec), options.ignore)
    locator, area = subject.learnt.spec if subject.learnt else None, subject.view.area
    width, height = _input_size(locator, area, options, shape)
    spec = subject.view.spec.model_copy(update={"width": width, "height": height, "locator": locator})
    pictures = dict(subject.learnt.pictures) if subject.learnt else {}
    if subject.fixed_mask is not None and locator:
        pictures["hidden"] = subject.fixed_mask
    if subject.following_mask is not None and locator and subject.drawn_at:
        placement = Placement(subject.drawn_at, Window(*locator.window))
        pictures["ignore"] = masks.in_window(subject.following_mask, placement, area, (width, height))
    elif subject.fixed_mask is not None and not locator:
        pictures["ignore"] = masks.touched(subject.fixed_mask, (width, height))
    if "ignore" in pictures:
        note(f"Ignoring {np.mean(pictures['ignore'] > 0):.1%} of the inspected region")
    return _with_light(View(spec, pictures), examples) if shape.locate else View(spec, pictures)


def frame_spec(parts: Sequence[PartPicture], options: Options, *, grey: bool) -> InputSpec:
    """All but the input's size, which depends on what is found."""
    sizes = sorted((part.size for part in parts), key=lambda size: size[0] / size[1])
    width, height = sizes[len(sizes) // 2]
    if not any(part.exposure[1] for part in parts):
        raise BadInput(f"every picture is one flat colour, like {parts[0].picture.path}: is the camera seeing?")
    return InputSpec(
        width=MIN_SIDE,
        height=MIN_SIDE,
        channels=1 if grey or all(part.grey for part in parts) else 3,
        bits=options.bits or max((part.bits for part in parts if part.bits), default=16),
        frame_size=(width, height),
        aspects=(sizes[0][0] / sizes[0][1], sizes[-1][0] / sizes[-1][1]),
        min_pixels=min(w * h for w, h in sizes),
        roi=_roi_shares(options.roi, width, height),
        geometry=_geometry_spec(parts),
    )


def read_examples(good: Sequence[PartPicture], spec: InputSpec) -> Examples:
    whole = View(spec.model_copy(update={"roi": WHOLE_FRAME}))

    def read(part: PartPicture) -> Array:
        with naming(part.picture.path):
            pixels = whole.searched_pixels(part.read())
        return resize(pixels, min(size_of(pixels), size_with_area(size_of(pixels), EXAMPLE_SIDE)))

    chosen = good[:EXAMPLES]
    first = min(good, key=lambda part: (part.picture.split not in ("train", "unsplit"), part.source.picture.path))
    pictures = list(progress(ordered_map(read, chosen), "Looking for the part", len(chosen)))
    return Examples(pictures, read(first), first.source.picture.path)


def _input_size(locator: LocatorSpec | None, area: Window, options: Options, shape: InputShape) -> Size:
    across, down = (Window(*locator.window) if locator else area).shape
    side = options.size or shape.side
    if locator and not options.size:
        camera_side = math.sqrt(across * down)
        wants_detail = options.tiles > 1 or options.roi is not None or options.mm_per_pixel is not None
        if locator.part and shape.part_side and camera_side <= MAX_REDUCTION * shape.part_side and not wants_detail:
            side = shape.part_side
        side = min(side, max(shape.side // 2, round(MAX_ENLARGEMENT * camera_side)))
    aspect = 1 if shape.square else across / down
    lengths = [max(MIN_SIDE, round(side * aspect**power / shape.step) * shape.step) for power in (0.5, -0.5)]
    width, height = (min(length, MAX_INPUT_SIDE) * options.tiles for length in lengths)
    if max(width, height) > MAX_INPUT_SIDE:
        raise BadInput(f"--size and --tiles make the input over the limit of {MAX_INPUT_SIDE} pixels a side")
    return width, height


def _with_light(view: View, examples: Examples) -> View:
    size = min(view.size, size_with_area(view.size, TYPICAL_SIDE))
    pictures = [view.cut(view.crop(pixels), size)[0].pixels for pixels in examples.pictures]
    light, typical = learn_light(pictures, view.pictures.get("ignore"))
    return View(view.spec.model_copy(update={"light": light}), view.pictures | {"typical": typical})


def _roi_shares(roi: tuple[int, int, int, int] | None, width: int, height: int) -> tuple[float, float, float, float]:
    x, y, w, h = roi or (0, 0, width, height)
    if min(x, y) < 0 or min(w, h) < 1 or x + w > width or y + h > height:
        raise BadInput(f"--roi {x},{y},{w},{h} (x, y, width, height) is not inside the {width}x{height} pictures")
    if min(w, h) < MIN_REGION_SIDE:
        what = "--roi, which is in pixels, gives" if roi else "the pictures are"
        raise BadInput(f"{what} {w}x{h}; at least {MIN_REGION_SIDE} pixels a side are needed")
    return x / width, y / height, (x + w) / width, (y + h) / height


def _geometry_spec(parts: Sequence[PartPicture]) -> GeometrySpec | None:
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
        specks_are_holes=True,
    )
