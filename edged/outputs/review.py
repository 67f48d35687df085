"""Frames that an operator has marked, kept outside the evidence quota as training data."""

import json
import shutil
from pathlib import Path
from typing import Literal, get_args

from edged.errors import BadInput, naming
from edged.files import read_bytes, replacing
from edged.outputs.evidence import Record

Label = Literal["good", "defective"]
# Tells `edged train` that this folder adds to a product, and is not one of its own.
REVIEW_MARKER = "reviewed.json"
FORMAT_VERSION = 1


def require_known_review_format(folder: Path) -> None:
    with naming(folder / REVIEW_MARKER):
        try:
            version = json.loads(read_bytes(folder / REVIEW_MARKER, 10_000))["format_version"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise BadInput("it is damaged; copy the folder from the line again") from None
        if version != FORMAT_VERSION:
            raise BadInput(f"it has format version {version}; this edged reads {FORMAT_VERSION}: upgrade it")


def keep_reviewed(root: Path, record: Record, label: Label) -> Path:
    """Copies the frame to `root/STATION/RECIPE/LABEL`, undoing any earlier mark. Returns the folder to train on."""
    if not record.files:
        raise BadInput("this part has no frame to learn from")
    folder = root / str(record.verdict["station"]) / str(record.verdict["recipe"])
    with replacing(folder / REVIEW_MARKER) as partial:
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION}))
    for file in reversed(record.files):
        name = Path(*file.parts[-len(record.files) :])  # a pair keeps its rgb/ and depth/
        with replacing(folder / label / name) as partial:
            shutil.copyfile(file, partial)
        for other in set(get_args(Label)) - {label}:
            (folder / other / name).unlink(missing_ok=True)
    return folder
