"""Which recipe each station last changed over to. It is apart from the journal, so that no damage there loses it."""

import json
import os
import sqlite3
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from edged.config.schema import DEFAULT_RECIPE, LineConfig, StationConfig
from edged.errors import BadInput
from edged.files import read_bytes, replacing
from edged.storage.changes import Fact
from edged.storage.journal_file import read_facts

FORMAT_VERSION = 1
MAX_BYTES = 500_000_000
# No recipe can have this name.
UNKNOWN_RECIPE = "?"


class WaitingFile(NamedTuple):
    """A file that was in a watched folder, not yet judged, at a changeover."""

    modified: int
    size: int
    """With `modified`, it tells this file from a later one of its name."""
    recipe: str


class Choice(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: str
    waiting: dict[str, WaitingFile] = {}
    """By path."""
    newest_change: int = 0
    """The latest change time of any file in the folder at the changeover: older files came under earlier recipes."""


def chosen_recipe(line: LineConfig, station: str) -> Choice:
    """UNKNOWN_RECIPE if it cannot be known. If it is gone, that is an error: another product's must not stand in."""
    models, choice = line.stations[station].models, _stored(line, station)
    if choice is None:
        return Choice(recipe=UNKNOWN_RECIPE if len(models) > 1 else DEFAULT_RECIPE)
    require_listed(line.stations[station], choice)
    return choice


def require_listed(config: StationConfig, choice: Choice) -> None:
    if choice.recipe not in (*config.models, UNKNOWN_RECIPE):
        raise BadInput(
            f"{choice.recipe} is the running recipe, by the last changeover. "
            "List it under recipes again, and remove it after a changeover to another"
        )


def store_choice(state_dir: Path, station: str, choice: Choice) -> None:
    """Raises OSError unless the choice is on the disk."""
    path = _path(state_dir, station)
    with replacing(path) as partial, partial.open("w") as file:
        json.dump(dict(choice), file)  # which, unlike pydantic, keeps a file name that is not valid text
        file.flush()
        os.fsync(file.fileno())
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def chosen_fact(station: str) -> Fact:
    return Fact(station, "recipe", "chosen")


def is_stored(state_dir: Path, station: str) -> bool:
    return os.access(_path(state_dir, station), os.F_OK)


def _path(state_dir: Path, station: str) -> Path:
    return state_dir / "recipes" / f"{station}.json"


def _stored(line: LineConfig, station: str) -> Choice | None:
    if not is_stored(line.state_dir, station):
        return _in_outbox(line.outbox_file, station)
    path = _path(line.state_dir, station)
    try:
        fields = json.loads(read_bytes(path, MAX_BYTES))
        if (version := int(fields["format_version"])) <= FORMAT_VERSION:
            return Choice.model_validate(fields)
    except BadInput, ValueError, KeyError, TypeError, RecursionError:
        return None
    raise BadInput(f"{path} has format version {version}; this edged reads {FORMAT_VERSION}: upgrade it")


def _in_outbox(path: Path, station: str) -> Choice | None:
    """The journal has a copy of the recipe's name. In its format version 1 that is the only one."""
    _, kind, key = chosen_fact(station)
    unless_chosen = None if any(path.parent.glob(f"{path.name}.damaged-*")) else DEFAULT_RECIPE
    try:
        return Choice(recipe=read_facts(path, station, kind).get(key, unless_chosen))
    except sqlite3.Error, OSError, ValueError:
        return None
