"""Which recipe each station last changed over to. It is apart from the outbox, so that no damage there loses it."""

import json
import os
from pathlib import Path

from edged.config.schema import DEFAULT_RECIPE, LineConfig
from edged.errors import BadInput
from edged.files import read_bytes, replacing
from edged.outputs.outbox import recipe_of_first_release

FORMAT_VERSION = 1
# No recipe can have this name.
UNKNOWN_RECIPE = "?"


def chosen_recipe(line: LineConfig, station: str) -> str:
    """UNKNOWN_RECIPE if it cannot be known. If it is gone, that is an error: another product's must not stand in."""
    models, name = line.stations[station].models, _stored(line, station)
    if name is None:
        return UNKNOWN_RECIPE if len(models) > 1 else DEFAULT_RECIPE
    if name not in models:
        raise BadInput(
            f"{name} is the running recipe, by the last changeover. "
            "List it under recipes again, and remove it after a changeover to another"
        )
    return name


def store_recipe(state_dir: Path, station: str, name: str) -> None:
    """Raises OSError unless the choice is on the disk."""
    path = _path(state_dir, station)
    with replacing(path) as partial, partial.open("w") as file:
        json.dump({"format_version": FORMAT_VERSION, "recipe": name}, file)
        file.flush()
        os.fsync(file.fileno())
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def is_stored(state_dir: Path, station: str) -> bool:
    return os.access(_path(state_dir, station), os.F_OK)


def _path(state_dir: Path, station: str) -> Path:
    return state_dir / "recipes" / f"{station}.json"


def _stored(line: LineConfig, station: str) -> str | None:
    if not is_stored(line.state_dir, station):
        return recipe_of_first_release(line.outbox_file, station)
    path = _path(line.state_dir, station)
    try:
        fields = json.loads(read_bytes(path, 10_000))
        version, name = int(fields["format_version"]), str(fields["recipe"])
    except (BadInput, ValueError, KeyError, TypeError, RecursionError):
        return None
    if version > FORMAT_VERSION:
        raise BadInput(f"{path} has format version {version}; this edged reads {FORMAT_VERSION}: upgrade it")
    return name
