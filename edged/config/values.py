"""The kinds of value that keys take, each with its check."""

import ipaddress
import re
from contextvars import ContextVar
from datetime import time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator
from pydantic_settings import NoDecode

from edged.config.source import Source, existing_path, local_path, parse_source

BASE_FOLDER: ContextVar[Path] = ContextVar("the folder where relative paths start")


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(text: object) -> Address:
    host, _, port = str(text).strip().rpartition(":")
    try:
        host = str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]")))
        if 0 <= int(port) < 65536:
            return Address(host, int(port))
    except ValueError:
        pass
    raise ValueError('give an IP address and a port, such as "127.0.0.1:9464"')


def _name(name: str) -> str:
    # Names become MQTT topic levels and folder names.
    if not re.fullmatch(r"\w([\w .-]{0,62}[\w-])?", name):
        raise ValueError("a name has up to 64 letters, digits, spaces, dots, _ or -, and starts with a letter or digit")
    return name


def _host(host: str) -> str:
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", host.strip()):
        raise ValueError("give a host name or an IP address alone; the port has its own key")
    return host.strip()


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


def _source(value: object) -> Source:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("give the source as text in quotes, or a device's number")
    return parse_source(str(value), BASE_FOLDER.get())


def _time_of_day(value: object) -> time:
    if not (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value).strip())):
        raise ValueError('give the time at which the shift starts, from "00:00" to "23:59"')
    return time(int(found[1]), int(found[2]))


Name = Annotated[str, AfterValidator(_name)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Count = Annotated[int, BeforeValidator(_not_boolean)]
File = Annotated[Path, AfterValidator(lambda path: existing_path(path, BASE_FOLDER.get()))]
LocalPath = Annotated[Path, AfterValidator(lambda path: local_path(path, BASE_FOLDER.get()))]
Fps = Annotated[Number, Field(ge=0.001, le=10_000)]
StallSeconds = Annotated[Number, Field(ge=0.1, le=3600)]
CameraLatency = Annotated[Number, Field(ge=0, le=60_000)]
Threads = Annotated[Count, Field(ge=1, le=64)]
Listen = Annotated[Address, PlainValidator(_address), NoDecode]
SourceSetting = Annotated[Source, PlainValidator(_source), NoDecode]
Trigger = Literal["none", "camera", "presence", "mqtt", "modbus"]
Host = Annotated[str, AfterValidator(_host)]
Protocol = Annotated[Literal["5", "3.1.1"], BeforeValidator(str)]
TimeOfDay = Annotated[time, PlainValidator(_time_of_day)]
