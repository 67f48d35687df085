"""The folder layouts that DATA may have: plain, MVTec AD, MVTec 3D-AD, BTAD and Eyecandies."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edged.errors import BadInput, naming
from edged.outputs.review import REVIEW_MARKER, require_known_review_format
from edged.pictures.finding import EYECANDIES_PICTURE, find_geometry, find_pictures, subfolder, subfolders, walk
from edged.pictures.reading import read_pixels
from edged_export.progress import note

Split = Literal["train", "validation", "test", "unsplit", "reviewed"]
GOOD_NAMES = ("good", "ok", "normal", "pass")
NEARLY_GOOD = re.compile(r"(good|ok)[\W\d_]", re.IGNORECASE)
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

    @property
    def defective(self) -> bool:
        return self.kind != "good"


def is_review_folder(folder: Path) -> bool:
    return (folder / REVIEW_MARKER).exists()


def list_pictures(folder: Path) -> list[Picture]:
    if not folder.is_dir():
        raise BadInput(f"{folder}: no such folder")
    if is_review_folder(folder):
        require_known_review_format(folder)
        pictures = list(_by_kind(subfolders(folder), "reviewed", None))
    else:
        pictures = list(_by_split(folder))
    kinds = Counter(picture.kind for picture in pictures)
    good, defects = kinds.pop("good", 0), ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    note(f"{folder}: {good} good" + (f"; defective: {defects}" if defects else ""))
    return pictures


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
    if "data" in children and any(children["data"].glob(f"*{EYECANDIES_PICTURE}")):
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
        kind = "good" if name.lower() in GOOD_NAMES else name
        mask_folder = subfolder(folder, "gt") or (masks and subfolder(masks, name.lower()))
        by_stem = {p.stem.removesuffix("_mask"): p for p in find_pictures(mask_folder)} if mask_folder else {}
        for path in find_pictures(folder):
            if not (mask_folder and path.is_relative_to(mask_folder)):
                yield Picture(path, kind, split, find_geometry(path), by_stem.get(path.stem))


def _eyecandies(folder: Path, split: Split) -> Iterator[Picture]:
    """One folder holds both labels; a part is defective where its mask marks anything."""
    for path in find_pictures(folder):
        mask = path.with_name(path.name.removesuffix(EYECANDIES_PICTURE) + "_mask.png")
        with naming(mask):
            defective = split == "test" and read_pixels(mask).any()
        yield Picture(path, "defect" if defective else "good", split, find_geometry(path), mask if defective else None)
