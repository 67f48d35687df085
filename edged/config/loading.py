"""Reads a configuration file. Each fault is reported with the file, the key and the fix."""

import difflib
import logging
import os
import tomllib
from pathlib import Path

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from edged.config.schema import LineConfig, StationConfig, ViewConfig
from edged.config.values import BASE_FOLDER
from edged.errors import BadInput, naming
from edged.files import read_bytes

MAX_CONFIG_BYTES = 1_000_000
log = logging.getLogger(__name__)


def load_config(path: Path) -> LineConfig:
    with naming(path):
        try:
            keys = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise BadInput(
                f"not valid TOML: {error}. "
                "Use straight quotes and plain spaces, write paths with /, and give each key once"
            ) from None
        BASE_FOLDER.set(path.absolute().parent)
        _warn_of_unknown_variables()
        # pydantic-settings would take a key that starts with _ as an instruction to itself.
        if unknown := next((key for key in keys if key not in LineConfig.model_fields), None):
            raise BadInput(f"{unknown}: {_unknown_key((unknown,))}")
        try:
            return LineConfig(**keys)
        except ValidationError as error:
            raise BadInput("\n  ".join(map(_explain, error.errors()[:20]))) from None
        except SettingsError as error:
            raise BadInput(f"an EDGED_ variable is not valid: {error}") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_CONFIG_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput("the file is not UTF-8 text: save it again with the encoding UTF-8") from None


def read_secret(path: Path) -> str:
    with naming(path):
        if not (secret := read_text(path).strip("\r\n")):
            raise BadInput("the file is empty")
        return secret


def _explain(problem: ErrorDetails) -> str:
    location = [str(part) for part in problem["loc"] if part != "[key]"]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = _unknown_key(tuple(location))
    elif problem["type"] == "missing":
        message = "missing; add " + ("a [stations.NAME] section" if location == ["stations"] else "this key")
    elif problem["type"] in ("model_type", "dict_type"):
        section = "stations.NAME" if location[0] == "stations" and len(location) < 3 else ".".join(location)
        message = f"this must be a section: write [{section}] on a line, with its keys under it"
    start = ("EDGED_" + "__".join(location[: 2 if location[0] == "stations" else 1])).upper()
    variables = [name for name in os.environ if name.upper() == start or name.upper().startswith(f"{start}__")]
    return f"{'.'.join(location)}: {message}" + (f" (also set: {', '.join(variables)})" if variables else "")


def _unknown_key(location: tuple[str, ...]) -> str:
    section: type[BaseModel] = LineConfig
    if len(location) > 3 and location[2] == "views":
        section = ViewConfig
    elif len(location) > 1:
        section = StationConfig if location[0] == "stations" else type(LineConfig.model_fields[location[0]].default)
    if len(location) > 1 and location[-1] in LineConfig.model_fields:
        return "this key belongs at the top of the file, before the first [section]"
    close = difflib.get_close_matches(location[-1].lower(), section.model_fields, n=1)
    return f"unknown key; did you mean {close[0]}?" if close else f"unknown key; use {', '.join(section.model_fields)}"


def _warn_of_unknown_variables() -> None:
    for variable in (name for name in os.environ if name.startswith("EDGED_")):
        if variable.removeprefix("EDGED_").partition("__")[0].lower() not in LineConfig.model_fields:
            log.warning("%s sets nothing; sections are joined by two underscores, as in EDGED_MQTT__HOST", variable)
