"""The `.edged` zip: a manifest and the members that it vouches for. Nothing is ever unpacked to disk."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edged.errors import BadInput, naming
from edged.files import read_bytes
from edged.model.manifest import Manifest
from edged.model.versions import digest_of, read_manifest

MAX_MODEL_BYTES = 2_000_000_000
MAX_MANIFEST_BYTES = 1_000_000
MANIFEST = "manifest.json"
TRAINING_RECORD = "training.json"


def graph_member(graph: str) -> str:
    return f"{graph}.onnx"


def probe_member(index: int, port: str) -> str:
    return f"probes/{index}.{port}"


@dataclass(frozen=True)
class Archive:
    manifest: Manifest
    members: Mapping[str, bytes]
    digest: str
    """Of the manifest as it was stored, which vouches for every other member."""

    @property
    def identity(self) -> str:
        """`name@hash`: changes with anything that could change a verdict."""
        return f"{self.manifest.name}@{self.digest[:6]}"

    def member(self, name: str) -> bytes:
        if name not in self.members:
            raise BadInput(f"the model file lacks {name}")
        return self.members[name]


def pack(manifest: Manifest, members: Mapping[str, bytes]) -> Archive:
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    manifest = manifest.model_copy(update={"hashes": hashes})
    return Archive(manifest, members, digest_of(manifest.model_dump(mode="json")))


def write_archive(path: Path, archive: Archive) -> None:
    manifest = archive.manifest.model_dump_json(indent=1).encode()
    with zipfile.ZipFile(path, "w") as file:
        for name, data in {MANIFEST: manifest, **archive.members}.items():
            # A bare ZipInfo has a fixed date, so one seed gives one file.
            file.writestr(zipfile.ZipInfo(name), data)


def load_archive(path: Path) -> Archive:
    with naming(path):
        return parse_archive(read_bytes(path, MAX_MODEL_BYTES))


def parse_archive(data: bytes) -> Archive:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as file:
            _check_listing(file)
            manifest, digest = read_manifest(_unpack(file, MANIFEST))
            members = {name: _unpack(file, name) for name in manifest.hashes}
    except KeyError as error:
        raise BadInput(f"not a whole edged model: {error.args[0]}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise BadInput(f"not a whole edged model: {error}") from None
    if "main" not in manifest.graphs:
        raise BadInput("the model file has no main graph")
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != manifest.hashes[name]:
            raise BadInput(f"{name} does not match its hash: the model file is damaged")
    return Archive(manifest, members, digest)


def _check_listing(file: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in file.infolist())
    if size > MAX_MODEL_BYTES:
        raise BadInput(f"the model unpacks to {size:,} bytes; the limit is {MAX_MODEL_BYTES:,}")
    if file.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise BadInput(f"the manifest is over the limit of {MAX_MANIFEST_BYTES:,} bytes")
    for member in file.infolist():
        if member.filename.startswith("/") or ".." in member.filename.split("/"):
            raise BadInput(f"the member {member.filename[:80]!r} points outside the model file")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput("only stored and deflated zip members are read")


def _unpack(file: zipfile.ZipFile, name: str) -> bytes:
    # Asking for the declared size keeps a member that lies about it from filling the memory.
    with file.open(name) as member:
        return member.read(file.getinfo(name).file_size)
