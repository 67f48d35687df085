"""Frames that an operator has marked, kept outside the evidence quota as training data."""

import json
import shutil
from pathlib import Path
from typing import Literal, get_args

from edged.errors import BadInput
from edged.files import replacing
from edged.outputs.evidence import Record

Label = Literal["good", "defective"]
# Tells `edged train` that this folder adds to a product, and is not one of its own.
REVIEW_MARKER = "reviewed.json"
FORMAT_VERSION = 1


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
