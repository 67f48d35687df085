"""A model file in the daemon's own process, which runs no graph."""

from pathlib import Path
from typing import NamedTuple

from edged.arrays import Array
from edged.errors import naming
from edged.files import read_bytes
from edged.memory import release_freed_memory
from edged.model.archive import MAX_MODEL_BYTES, parse_archive
from edged.model.manifest import Manifest
from edged.model.view_files import load_view


class ModelFile(NamedTuple):
    data: bytes
    """Kept, so that a new worker gets this very model whatever has become of the file."""
    identity: str
    digest: str
    manifest: Manifest
    part_mask: Array | None


def read_model_file(path: Path) -> ModelFile:
    with naming(path):
        data = read_bytes(path, MAX_MODEL_BYTES)
        archive = parse_archive(data)
        part_mask = None if archive.manifest.tray else load_view(archive).part_mask()
        file = ModelFile(data, archive.identity, archive.digest, archive.manifest, part_mask)
    del archive
    release_freed_memory()
    return file
