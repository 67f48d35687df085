"""Frames that an operator has marked, kept outside the evidence quota as training data."""

import json
import re
import shutil
import unicodedata
from pathlib import Path

from edged.errors import BadInput, naming
from edged.files import exists, read_bytes, replacing
from edged.model.finding import MAIN_VIEW
from edged.model.kinds import GOOD_NAMES, NEARLY_GOOD, UNKNOWN_KIND
from edged.pictures.finding import is_clutter, subfolders
from edged.storage.evidence import Mark, Record

# Tells `edged train` that this folder adds to a product, and is not one of its own.
REVIEW_MARKER = "reviewed.json"
FORMAT_VERSION = 1
MAX_KIND_BYTES = 255
# Training gives folders of these names another meaning, and Windows cannot unpack a folder named like a device.
_RESERVED_KINDS = {*GOOD_NAMES, UNKNOWN_KIND, "defective", "rgb", "xyz", "depth", "gt", REVIEW_MARKER}
_NOT_A_FOLDER_NAME = re.compile(r'[/\\:*?"<>|]|\.$|^(con|prn|aux|nul|com\d|lpt\d)$', re.IGNORECASE)


def require_known_review_format(folder: Path) -> None:
    with naming(folder / REVIEW_MARKER):
        try:
            version = json.loads(read_bytes(folder / REVIEW_MARKER, 10_000))["format_version"]
        except ValueError, KeyError, TypeError, RecursionError:
            raise BadInput("it is damaged; copy the folder from the line again") from None
        if version != FORMAT_VERSION:
            raise BadInput(f"it has format version {version}; this edged reads {FORMAT_VERSION}: upgrade it")


def checked_kind(typed: str) -> str:
    """The kind that a person typed, which becomes the name of a folder."""
    kind = unicodedata.normalize("NFC", " ".join(typed.split()))
    if not kind or not kind.isprintable() or len(kind.encode()) > MAX_KIND_BYTES:
        raise BadInput(f"a kind is a name of 1 to {MAX_KIND_BYTES} bytes of printable text")
    if _NOT_A_FOLDER_NAME.search(kind) or is_clutter(kind):
        raise BadInput(f'“{kind}” cannot name a folder: leave out / \\ : * ? " < > | and dots, or choose another word')
    if kind.casefold() in _RESERVED_KINDS or NEARLY_GOOD.match(kind):
        raise BadInput(f"“{kind}” has another meaning in training: choose another name for this kind")
    return kind


def keep_reviewed(root: Path, record: Record, mark: Mark | None) -> Path:
    """Files the frame under `root/STATION/RECIPE/`, in place of any earlier mark. Returns that folder, to train on.

    A further view has its own model, and so its own folder: `RECIPE@VIEW`.
    """
    kept = {view: own.files for view, own in record.views.items() if own.files}
    if not kept:
        raise BadInput("this part has no frame to learn from")
    # A defect need not show from every side.
    failed = [view for view in kept if record.finding_of(view)["verdict"] == "fail"]
    shown_by = failed if failed and mark and mark.label == "defective" else list(kept)
    station, recipe = root / str(record.verdict["station"]), str(record.verdict["recipe"])
    folders = {view: station / (recipe if view == MAIN_VIEW else f"{recipe}@{view}") for view in kept}
    for view, files in kept.items():
        class_name = (mark.kind or mark.label) if mark and view in shown_by else None
        _file_under(folders[view], files, class_name)
    return folders[shown_by[0]]


def _file_under(folder: Path, files: list[Path], class_name: str | None) -> None:
    """Afterwards the frame is in the subfolder `class_name`, if one is given, and in no other."""
    if class_name:
        with replacing(folder / REVIEW_MARKER) as partial:
            partial.write_text(json.dumps({"format_version": FORMAT_VERSION}))
    others = [path for name, path in subfolders(folder).items() if name != class_name] if exists(folder) else []
    for file in reversed(files):
        name = Path(*file.parts[-len(files) :])  # a pair keeps its rgb/ and depth/
        if class_name:
            with replacing(folder / class_name / name) as partial:
                shutil.copyfile(file, partial)
        for other in others:
            (other / name).unlink(missing_ok=True)
