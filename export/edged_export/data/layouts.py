"""The folder layouts that DATA may have: plain, MVTec AD, MVTec 3D-AD, BTAD and Eyecandies."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from edged.arrays import Array
from edged.errors import BadInput, naming
from edged.model.kinds import GOOD_NAMES, MISSING, NEARLY_GOOD
from edged.pictures.finding import find_geometry, find_pictures, subfolder, subfolders, walk
from edged.pictures.frame import Frame
from edged.pictures.reading import read_frame, read_pixels
from edged.storage.review import REVIEW_MARKER, require_known_review_format
from edged_export.data import eyecandies
from edged_export.progress import note

Split = Literal["train", "validation", "test", "unsplit", "reviewed"]
FUSION_MIN_GOOD, STACKER_MIN_GOOD, STACKER_MIN_DEFECTIVE = 5, 10, 5
NEEDED = (
    f"To train, fusion needs at least {FUSION_MIN_GOOD} good pictures, "
    f"and the stacker {STACKER_MIN_GOOD} good and {STACKER_MIN_DEFECTIVE} defective"
)
SPLITS: dict[str, Split] = {
    "train": "train",
    "validation": "validation",
    "val": "validation",
    "test": "test",
    "test_public": "test",
}


@dataclass(frozen=True)
class Picture:
    path: Path
    kind: str
    """`good`, or the name of the defect's folder."""
    split: Split
    geometry: Path | None = None
    mask: Path | None = None
    is_eyecandies: bool = False

    @property
    def defective(self) -> bool:
        return self.kind != "good"

    @property
    def is_named(self) -> bool:
        """An operator's plain mark says that a part is bad, and not what is wrong with it."""
        return self.defective and (self.split, self.kind) != ("reviewed", "defective")

    def read(self, *, geometry: bool) -> Frame:
        if self.is_eyecandies and self.geometry and geometry:
            with naming(f"geometry {self.geometry}"):
                metres = eyecandies.read_metres(self.path)
            return Frame(read_pixels(self.path), metres)
        return read_frame(self.path, self.geometry if geometry else None)

    def read_mask(self, size: tuple[int, int]) -> Array | None:
        """Boolean, scaled to `size`. None if it has no mask that can be read."""
        if self.mask is None:
            return None
        try:
            marked = np.atleast_3d(read_pixels(self.mask)).max(axis=2) > 0
        except BadInput as error:
            note(f"Skipping the mask {self.mask}: {error}")
            return None
        return np.asarray(cv2.resize(marked.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0)


def is_review_folder(folder: Path) -> bool:
    return (folder / REVIEW_MARKER).exists()


def list_pictures(folder: Path) -> list[Picture]:
    if not folder.is_dir():
        raise BadInput(f"{folder}: no such folder")
    if is_review_folder(folder):
        require_known_review_format(folder)
        pictures = list(_by_kind(subfolders(folder), "reviewed", None))
    else:
        pictures = _with_own_masks(list(_by_split(folder)))
    kinds = Counter(picture.kind for picture in pictures)
    good, defects = kinds.pop("good", 0), ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    note(f"{folder}: {good} good" + (f"; defective: {defects}" if defects else ""))
    return pictures


def _with_own_masks(pictures: list[Picture]) -> list[Picture]:
    """`train/KIND/000` and `test/KIND/000` would find the same mask in `ground_truth/`, which is the test picture's."""
    of_tests = {picture.mask for picture in pictures if picture.split == "test"}
    return [one if one.split == "test" or one.mask not in of_tests else replace(one, mask=None) for one in pictures]


def _by_split(folder: Path) -> Iterator[Picture]:
    children, masks = subfolders(folder), subfolder(folder, "ground_truth")
    splits = {path: SPLITS[name.lower()] for name, path in children.items() if name.lower() in SPLITS}
    for path, split in splits.items():
        yield from _labelled(path, split, masks)
    if not splits or any(name.lower() in GOOD_NAMES for name in children):
        yield from _labelled(folder, "unsplit", masks)


def _labelled(folder: Path, split: Split, masks: Path | None) -> Iterator[Picture]:
    children = {name: path for name, path in subfolders(folder).items() if path != masks and name.lower() not in SPLITS}
    names = {name.lower() for name in children}
    if "data" in children and eyecandies.find_pictures(children["data"]):
        return _eyecandies(children["data"], split)
    holds_pictures_itself = names <= {"rgb", "xyz", "depth", "gt"}
    if holds_pictures_itself and (split in ("train", "validation") or folder.name.lower() in GOOD_NAMES):
        return _by_kind({"good": folder}, split, None)
    if holds_pictures_itself and split == "test":
        note(f"Skipping {folder}: it has no folders that say which parts are good")
        return iter(())
    if names.isdisjoint(GOOD_NAMES) and split != "test":
        found = ", ".join(f"{path.name}/" for path in list(children.values())[:20]) or "no folders"
        raise BadInput(
            f"{folder}: no folder of good parts; found {found}. "
            f"Put the good pictures in a folder named {' or '.join(GOOD_NAMES)}. {NEEDED}"
        )
    if unclear := next((path for name, path in children.items() if NEARLY_GOOD.match(name)), None):
        raise BadInput(f"{unclear}: are these good parts? If so, move the folder into the good one; if not, rename it")
    if loose := next(walk(folder))[1]:
        note(f"Skipping what lies loose in {folder} ({len(loose)} of its pictures): no folder gives it a label")
    return _by_kind(children, split, masks)


def _by_kind(folders: dict[str, Path], split: Split, masks: Path | None) -> Iterator[Picture]:
    for name, folder in folders.items():
        kind = "good" if name.lower() in GOOD_NAMES else _kind_named(name)
        mask_folder = subfolder(folder, "gt") or (masks and subfolder(masks, name.lower()))
        by_stem = {p.stem.removesuffix("_mask"): p for p in find_pictures(mask_folder)} if mask_folder else {}
        for path in find_pictures(folder):
            if not (mask_folder and path.is_relative_to(mask_folder)):
                yield Picture(path, kind, split, find_geometry(path), by_stem.get(path.stem))


def _kind_named(folder_name: str) -> str:
    """Valid text, and the same whichever system the folder was made on."""
    kind = unicodedata.normalize("NFC", os.fsencode(folder_name).decode(errors="backslashreplace"))
    return MISSING if kind.casefold() == MISSING else kind


def with_one_spelling(pictures: Sequence[Picture]) -> list[Picture]:
    """`Scratch` in one folder and `scratch` in another are one kind, spelt as in the training folder."""
    spellings: dict[str, str] = {}
    for picture in sorted(pictures, key=lambda picture: picture.split not in ("train", "unsplit")):
        spellings.setdefault(picture.kind.casefold(), picture.kind)
    return [replace(picture, kind=spellings[picture.kind.casefold()]) for picture in pictures]


def _eyecandies(folder: Path, split: Split) -> Iterator[Picture]:
    """One folder holds both labels."""
    for path in eyecandies.find_pictures(folder):
        mask = eyecandies.defect_mask_of(path) if split == "test" else None
        yield Picture(path, "defect" if mask else "good", split, eyecandies.depth_of(path), mask, is_eyecandies=True)
