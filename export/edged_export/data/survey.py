"""A first look at every picture: is it readable, is it a copy, and what form has it?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edged.errors import BadInput
from edged.model.geometry import geometry_form
from edged.model.pixels import significant_bits
from edged.parallel import ordered_map
from edged.pictures.frame import Frame
from edged.pictures.relief import coverage, typical_distance
from edged_export.data.layouts import Picture, Split, with_one_spelling
from edged_export.data.mosaics import is_mosaic
from edged_export.progress import note, progress

# Of two copies of a picture, the one whose split comes first is kept.
PRECEDENCE: list[Split] = ["reviewed", "train", "validation", "unsplit", "test"]
SPARE_ONE_IN = 6


@dataclass(frozen=True)
class DepthFacts:
    form: str
    distance: float
    coverage: float


@dataclass(frozen=True)
class PartPicture:
    """A readable picture."""

    picture: Picture
    digest: str
    colour_digest: str
    """Without the geometry: how a model that takes none knows the picture."""
    size: tuple[int, int]
    grey: bool
    bits: int | None
    """The significant bits, if it has 16-bit pixels."""
    depth: DepthFacts | None
    exposure: tuple[float, float]
    """Roughly its brightness and contrast, as shares of its own range."""
    mosaic: bool = False
    """It is a colour camera's raw Bayer pattern, saved as grey."""
    whole: PartPicture | None = None
    """The tray that it was cut out of, if any."""
    pocket: int = 0

    @property
    def source(self) -> PartPicture:
        """The user's own picture."""
        return self.whole or self

    @property
    def may_be_spared(self) -> bool:
        """For measuring on. It goes by content, so that the same parts stay out when a model is trained with more."""
        return int(self.source.colour_digest, 16) % SPARE_ONE_IN == 0

    @property
    def name(self) -> str:
        return f"{self.whole.picture.path}, pocket {self.pocket}" if self.whole else str(self.picture.path)

    @property
    def has_geometry(self) -> bool:
        return bool(self.depth and self.depth.coverage)

    @property
    def defective(self) -> bool:
        return self.picture.defective

    def read(self) -> Frame:
        return self.picture.read(geometry=self.depth is not None)


@dataclass(frozen=True)
class Survey:
    parts: list[PartPicture]
    unreadable: int
    copies: int
    """Of another picture, or further frames of its part."""

    def without_repeats(self, repeats: Sequence[PartPicture]) -> Survey:
        digests = {part.digest for part in repeats}
        return Survey(
            [part for part in self.parts if part.digest not in digests], self.unreadable, self.copies + len(digests)
        )


def survey(pictures: Sequence[Picture], *, geometry: bool) -> Survey:
    kept: dict[str, PartPicture] = {}
    unreadable = 0
    ranked = sorted(with_one_spelling(pictures), key=lambda picture: PRECEDENCE.index(picture.split))
    for part in progress(ordered_map(lambda p: _look(p, geometry), ranked), "Reading pictures", len(ranked)):
        if part is None:
            unreadable += 1
        else:
            require_one_label(kept.setdefault(part.digest, part).picture, part.picture)
    if copies := len(pictures) - unreadable - len(kept):
        note(f"Copies of another picture, counted once: {copies}")
    return Survey(list(kept.values()), unreadable, copies)


def require_one_label(picture: Picture, copy: Picture) -> None:
    if picture.defective != copy.defective:
        raise BadInput(f"the same picture is labelled both good and defective: {picture.path} and {copy.path}")


def _look(picture: Picture, geometry: bool) -> PartPicture | None:
    try:
        frame = picture.read(geometry=geometry)
    except BadInput as error:
        note(f"Skipping {picture.path}: {error}")
        return None
    return describe(picture, frame)


def describe(picture: Picture, frame: Frame) -> PartPicture:
    depth, digest, grey = frame.depth, frame.digest(), frame.is_grey
    bits, step = significant_bits(frame.pixels), max(1, min(frame.size) // 64)
    some = frame.pixels[::step, ::step] / 2**bits
    return PartPicture(
        picture,
        digest,
        digest if depth is None else Frame(frame.pixels).digest(),
        frame.size,
        grey,
        bits if frame.pixels.dtype == np.uint16 else None,
        None if depth is None else DepthFacts(geometry_form(depth), typical_distance(depth), coverage(depth)),
        (float(some.mean()), float(some.std((0, 1)).max())),
        grey and is_mosaic(np.atleast_3d(frame.pixels)[..., 0]),
    )
