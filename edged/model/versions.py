"""Reads the manifest of any released format version, and names a model by what was stored.

A verdict names its model by that digest, so nothing here may change for a version once it is released.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from edged.errors import BadInput, first_problem
from edged.model.manifest import FORMAT_VERSION, Manifest

Fields = dict[str, Any]

# These cannot change a verdict.
OUTSIDE_THE_IDENTITY = ("name", "figures")

# Each step takes the fields of the version that is its key, and gives those of the next.
MIGRATIONS: dict[int, Callable[[Fields], Fields]] = {
    1: lambda fields: fields,  # version 2 only adds fields, whose defaults do what version 1 did
}


def read_manifest(data: bytes) -> tuple[Manifest, str]:
    """The manifest in today's format, and the digest of the stored one."""
    stored = json.loads(data)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise BadInput(f"the model has format version {version}; this edged reads up to {FORMAT_VERSION}: upgrade it")
    fields = stored
    for step in range(version, FORMAT_VERSION):
        fields = MIGRATIONS[step](fields) | {"format_version": step + 1}
    try:
        return Manifest.model_validate(fields), digest_of(stored)
    except ValidationError as error:
        raise BadInput(f"the manifest is damaged: {first_problem(error)}") from None


def digest_of(stored: Fields) -> str:
    deciding = {key: value for key, value in stored.items() if key not in OUTSIDE_THE_IDENTITY}
    if stored["format_version"] == 1:  # in the stored order, and with numbers as pydantic spells them
        return hashlib.sha256(to_json(deciding)).hexdigest()
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()
