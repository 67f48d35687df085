"""The pictures that a view is made of, as members of the model file."""

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.archive import Archive
from edged.model.light import CELLS_A_SIDE
from edged.model.manifest import InputSpec
from edged.model.tray import Tray
from edged.model.view import View
from edged.pictures.reading import decode_pixels
from edged.pictures.writing import encode

NAMES = ("ignore", "hidden", "typical", "template", "edges", "background", "outline")
IN_COLOUR = ("typical", "background")


TRAY_FOLDER = "tray/"


def view_members(view: View, folder: str = "") -> dict[str, bytes]:
    return {f"{folder}{name}.png": encode(picture, ".png") for name, picture in view.pictures.items()}


def load_view(archive: Archive) -> View:
    """For a tray, this is the view of one pocket."""
    return _load(archive, archive.manifest.input, "")


def load_tray(archive: Archive) -> Tray | None:
    spec = archive.manifest.tray
    return Tray(spec, _load(archive, spec.input, TRAY_FOLDER)) if spec else None


def _load(archive: Archive, spec: InputSpec, folder: str) -> View:
    names = {name for name in NAMES if f"{folder}{name}.png" in archive.members} | _needed(spec)
    if folder:
        names.discard("typical")  # only a pocket is filled from it
    pictures = {name: decode_pixels(archive.member(f"{folder}{name}.png")) for name in names}
    for name, picture in pictures.items():
        channels = spec.channels if name in IN_COLOUR else 1
        if picture.dtype != np.uint8 or np.atleast_3d(picture).shape[2] != channels or not _fits(name, pictures, spec):
            raise BadInput(f"{name}.png does not fit the model: the model file is damaged")
    if spec.light and max(spec.light.cells) >= CELLS_A_SIDE**2 * spec.channels:
        raise BadInput("the manifest is damaged: input.light.cells lie outside the picture")
    try:
        return View(spec, pictures)
    except cv2.error:
        raise BadInput("the locator's pictures cannot be used: the model file is damaged") from None


def _needed(spec: InputSpec) -> set[str]:
    names = {"typical"} if spec.light or spec.locator else set()
    if spec.locator:
        names |= {"template", "edges", "background", "outline"} if spec.locator.part else {"template", "edges"}
    return names


def _fits(name: str, pictures: dict[str, Array], spec: InputSpec) -> bool:
    if name == "ignore":
        return pictures[name].shape == (spec.height, spec.width)
    return name not in ("edges", "outline") or pictures[name].shape == pictures.get("template", pictures[name]).shape
