"""The sections and keys. Validation reads no model and touches no hardware."""

import ipaddress
import os
import re
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from edged.config.source import Source, existing_path, local_path, parse_source

DEFAULT_RECIPE = "default"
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


def _default_state_dir() -> Path:
    return Path(os.environ.get("STATE_DIRECTORY", "state").partition(":")[0])


Name = Annotated[str, AfterValidator(_name)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Count = Annotated[int, BeforeValidator(_not_boolean)]
File = Annotated[Path, AfterValidator(lambda path: existing_path(path, BASE_FOLDER.get()))]
Listen = Annotated[Address, PlainValidator(_address), NoDecode]
SourceSetting = Annotated[Source, PlainValidator(_source), NoDecode]
Trigger = Literal["none", "camera", "presence", "mqtt", "modbus"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class MqttConfig(Section):
    host: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    port: Count = Field(1883, ge=1, le=65535)
    protocol: Annotated[Literal["5", "3.1.1"], BeforeValidator(str)] = "5"
    keepalive_s: Count = Field(4, ge=1, le=600)
    username: str | None = None
    password_file: File | None = None
    tls: bool = False
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("certificates are given but would not be used: add tls = true")
        return self


class HttpConfig(Section):
    listen: Listen = Address("127.0.0.1", 9464)
    token_file: File | None = None

    @model_validator(mode="after")
    def _network_needs_token(self) -> Self:
        if not self.listen.is_loopback and not self.token_file:
            raise ValueError(f"listen = {self.listen} is open to the network, so set token_file as well")
        return self


class ModbusConfig(Section):
    listen: Listen = Address("127.0.0.1", 5020)


class OutboxConfig(Section):
    max_mb: Number = Field(500, gt=0)
    max_age_days: Number = Field(7, gt=0)


class EvidenceConfig(Section):
    enabled: bool = True
    max_mb: Number = Field(2000, gt=0)
    max_age_days: Number = Field(30, gt=0)
    pass_every: Count = Field(100, ge=0)


class CameraConfig(Section):
    """The keys of a station that say how frames become parts. Changing one restarts its camera."""

    source: SourceSetting
    geometry_source: SourceSetting | None = None
    trigger: Trigger = "none"
    fps: Number | None = Field(None, ge=0.001, le=10_000)
    loop: bool = False
    stall_s: Number = Field(3, ge=0.1, le=3600)
    allow_repeats: bool = False
    camera_latency_ms: Number = Field(0, ge=0, le=60_000)
    geometry_wait_ms: Number | None = Field(None, gt=0, le=60_000)
    presence_contrast: Number = Field(20, gt=0, lt=255)
    presence_area: Number = Field(0.01, gt=0, lt=1)

    @property
    def watches_folder(self) -> bool:
        """With any other trigger a folder is played like a video, to try a line out."""
        return self.source.kind == "folder" and self.trigger in ("none", "camera")

    @model_validator(mode="after")
    def _geometry_matches_source(self) -> Self:
        geometry = self.geometry_source
        if geometry and not (geometry.kind == "folder" if self.watches_folder else geometry.is_live):
            raise ValueError("geometry_source must be a folder beside a watched folder, or a camera beside a camera")
        if geometry == self.source:
            raise ValueError("geometry_source is the same as source; leave it out for a folder with rgb/ and depth/")
        return self


class StationConfig(CameraConfig):
    model: File
    recipes: dict[Name, Annotated[Path, AfterValidator(lambda path: local_path(path, BASE_FOLDER.get()))]] = {}
    colour_only: bool = False
    threads: Count = Field(1, ge=1, le=64)
    deadline_ms: Number = Field(1000, ge=1, le=600_000)
    delay_ms: Number = Field(0, ge=0)
    window_ms: Number = Field(250, gt=0, le=60_000)
    repeat_window_s: Number = Field(0.25, ge=0, le=3600)
    max_reject_rate: Number = Field(0.2, gt=0, le=1)
    max_reject_run: Count = Field(10, ge=2, le=10_000)

    @property
    def models(self) -> dict[str, Path]:
        """By recipe name, in the order of their numbers."""
        return {DEFAULT_RECIPE: self.model, **self.recipes}

    def same_camera(self, other: Self) -> bool:
        return all(getattr(self, key) == getattr(other, key) for key in CameraConfig.model_fields)

    @model_validator(mode="after")
    def _delay_fits_deadline(self) -> Self:
        if self.delay_ms >= self.deadline_ms:
            raise ValueError("deadline_ms counts from the trigger, so make it longer than delay_ms")
        return self

    @model_validator(mode="after")
    def _default_is_the_model(self) -> Self:
        if DEFAULT_RECIPE in self.recipes:
            raise ValueError(f"the recipe name {DEFAULT_RECIPE!r} stands for `model`: choose another")
        return self


class LineConfig(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="EDGED_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
    )

    line: Name
    state_dir: Annotated[Path, AfterValidator(lambda path: local_path(path, BASE_FOLDER.get()))] = Field(
        default_factory=_default_state_dir
    )
    mqtt: MqttConfig = MqttConfig()
    http: HttpConfig = HttpConfig()
    modbus: ModbusConfig = ModbusConfig()
    outbox: OutboxConfig = OutboxConfig()
    evidence: EvidenceConfig = EvidenceConfig()
    stations: dict[Name, StationConfig] = Field(min_length=1, max_length=64)

    @property
    def outbox_file(self) -> Path:
        return self.state_dir / "outbox.db"

    @property
    def evidence_dir(self) -> Path:
        return self.state_dir / "evidence"

    @property
    def reviewed_dir(self) -> Path:
        return self.state_dir / "reviewed"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Variables override the file."""
        return env_settings, init_settings
