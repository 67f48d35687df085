"""The sections and keys. Validation reads no model and touches no hardware."""

import os
from pathlib import Path
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from edged.config.values import (
    Address,
    CameraLatency,
    Count,
    File,
    Fps,
    Host,
    Listen,
    LocalPath,
    Name,
    Number,
    Protocol,
    SourceSetting,
    StallSeconds,
    Threads,
    TimeOfDay,
    Trigger,
)
from edged.model.finding import MAIN_VIEW

DEFAULT_RECIPE = "default"
MAX_FURTHER_VIEWS = 15
AS_THE_STATION = "As the station's key of this name, for this view alone."


def _default_state_dir() -> Path:
    return Path(os.environ.get("STATE_DIRECTORY", "state").partition(":")[0])


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class MqttConfig(Section):
    host: Host = Field("127.0.0.1", description="The broker's name or address.")
    port: Count = Field(1883, ge=1, le=65535, description="The broker's port.")
    protocol: Protocol = Field("5", description="The MQTT version. Under 3.1.1 a refused publish goes unnoticed.")
    keepalive_s: Count = Field(
        4,
        ge=1,
        le=600,
        description="The time between pings. The broker declares the line offline after 1.5 times this.",
    )
    username: str | None = Field(None, description="The line's account at the broker.")
    password_file: File | None = Field(None, description="A file that holds the password alone.")
    tls: bool = Field(False, description="Encrypts the connection, and checks the broker's certificate and name.")
    ca_file: File | None = Field(None, description="The authorities to trust, in place of the system's.")
    cert_file: File | None = Field(None, description="A client certificate.")
    key_file: File | None = Field(None, description="The client certificate's key.")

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
    listen: Listen = Field(Address("127.0.0.1", 9464), description="Where the page, /metrics and /healthz are served.")
    token_file: File | None = Field(
        None, description="A file that holds the access token. Required on any address but loopback."
    )

    @model_validator(mode="after")
    def _network_needs_token(self) -> Self:
        if not self.listen.is_loopback and not self.token_file:
            raise ValueError(f"listen = {self.listen} is open to the network, so set token_file as well")
        return self


class ModbusConfig(Section):
    listen: Listen = Field(
        Address("127.0.0.1", 5020), description="Where Modbus is served, if a station has the trigger modbus."
    )


class OutboxConfig(Section):
    max_mb: Number = Field(500, gt=0, description="Past this size, the oldest verdicts leave the journal.")
    max_age_days: Number = Field(7, gt=0, description="Verdicts leave the journal after this much running time.")


class TotalsConfig(Section):
    max_age_days: Number = Field(366, gt=0, description="How long totals are kept, in running time.")


class EvidenceConfig(Section):
    enabled: bool = Field(True, description="Whether rejects and sampled passes are kept.")
    max_mb: Number = Field(2000, gt=0, description="Past this size, the oldest records go.")
    max_age_days: Number = Field(30, gt=0, description="Records are deleted after this much running time.")
    pass_every: Count = Field(100, ge=0, description="Keeps one pass in this many; 0 keeps none.")


class CameraConfig(Section):
    """The keys of a station that say how frames become parts. Changing one restarts its camera."""

    source: SourceSetting = Field(description="A folder, a video, a device or a stream.")
    geometry_source: SourceSetting | None = Field(None, description="A depth camera, or a folder of geometry.")
    trigger: Trigger = Field("none", description="What says that there is a part.")
    fps: Fps | None = Field(None, description="Paces a folder or a video file.")
    loop: bool = Field(False, description="Replays a folder or a video file for ever.")
    stall_s: StallSeconds = Field(3, description="A camera with no usable frame for this long is down.")
    allow_repeats: bool = Field(False, description="Judges a frame that is identical to the last.")
    camera_latency_ms: CameraLatency = Field(0, description="Delay in the camera that no timestamp shows.")
    geometry_wait_ms: Number | None = Field(
        None, gt=0, le=60_000, description="How far apart colour and geometry may be, and the files of two views."
    )
    pair_ms: Number = Field(50, gt=0, le=60_000, description="How far apart two views' frames may be.")
    presence_contrast: Number = Field(
        20, gt=0, lt=255, description="A part differs from the belt by so many grey levels."
    )
    presence_area: Number = Field(0.01, gt=0, lt=1, description="A part covers this share of the frame.")

    @property
    def watches_folder(self) -> bool:
        """With any other trigger a folder is played like a video, to try a line out."""
        return self.source.kind == "folder" and self.trigger in ("none", "camera")

    @property
    def is_paced(self) -> bool:
        """An unpaced recording waits for the model, and so loses nothing."""
        return self.source.is_live or self.fps is not None or self.trigger in ("mqtt", "modbus")

    @model_validator(mode="after")
    def _geometry_matches_source(self) -> Self:
        self.require_geometry_to_match_source()
        return self

    def require_geometry_to_match_source(self) -> None:
        geometry = self.geometry_source
        if geometry and not (geometry.kind == "folder" if self.watches_folder else geometry.is_live):
            raise ValueError("geometry_source must be a folder beside a watched folder, or a camera beside a camera")
        if geometry == self.source:
            raise ValueError("geometry_source is the same as source; leave it out for a folder with rgb/ and depth/")


class ViewConfig(Section):
    """Another camera on the station's part. A key that is left out has the station's value, except for these four."""

    source: SourceSetting = Field(description="This view's camera.")
    model: File = Field(description="This view's model for the default recipe.")
    recipes: dict[Name, LocalPath] = Field({}, description="This view's model for each of the station's recipes.")
    geometry_source: SourceSetting | None = Field(None, description="This view's depth camera or folder.")

    fps: Fps | None = Field(None, description=AS_THE_STATION)
    stall_s: StallSeconds | None = Field(None, description=AS_THE_STATION)
    allow_repeats: bool | None = Field(None, description=AS_THE_STATION)
    camera_latency_ms: CameraLatency | None = Field(None, description=AS_THE_STATION)
    colour_only: bool | None = Field(None, description=AS_THE_STATION)
    threads: Threads | None = Field(None, description=AS_THE_STATION)


def view_key(view: str, key: str) -> str:
    """How the configuration names this key of this view, from the station's section."""
    return key if view == MAIN_VIEW else f"views.{view}.{key}"


class StationConfig(CameraConfig):
    model: File = Field(description="The model of the recipe named default.")
    recipes: dict[Name, LocalPath] = Field({}, description="Other models by name, to change over to.")
    shadow: LocalPath | None = Field(
        None, description="A model that runs beside the default one, and decides no verdict."
    )
    shadows: dict[Name, LocalPath] = Field({}, description="The shadows of other recipes, by name.")
    views: dict[Name, ViewConfig] = Field(
        {}, max_length=MAX_FURTHER_VIEWS, description="Further cameras on the same part."
    )
    colour_only: bool = Field(False, description="Judges by colour alone when geometry is missing.")
    threads: Threads = Field(1, description="Cores for each of the model's workers.")
    deadline_ms: Number = Field(1000, ge=1, le=600_000, description="The time from trigger or capture to verdict.")
    delay_ms: Number = Field(0, ge=0, description="How long after its trigger a part's window begins.")
    window_ms: Number = Field(250, gt=0, le=60_000, description="How long a triggered part is in view.")
    repeat_window_s: Number = Field(
        0.25, ge=0, le=3600, description="A trigger with the same id within this time is a repeat."
    )
    max_reject_rate: Number = Field(0.2, gt=0, le=1, description="The share of rejects that raises reject_rate.")
    max_reject_run: Count = Field(10, ge=2, le=10_000, description="The rejects in a row that raise reject_run.")

    @property
    def models(self) -> dict[str, Path]:
        """By recipe name, in the order of their numbers."""
        return {DEFAULT_RECIPE: self.model, **self.recipes}

    @property
    def shadow_models(self) -> dict[str, Path]:
        """By recipe name, for those that have one."""
        return self.shadows | ({DEFAULT_RECIPE: self.shadow} if self.shadow else {})

    @property
    def by_view(self) -> dict[str, Self]:
        """Each view's settings, as if it were a station of its own. The station's own camera comes first."""
        own_only: dict[str, object] = {"geometry_source": None, "views": {}, "shadow": None, "shadows": {}}
        further = {
            name: self.model_copy(update=own_only | {key: value for key, value in view if value is not None})
            for name, view in self.views.items()
        }
        return {MAIN_VIEW: self, **further}

    def same_cameras(self, other: Self) -> bool:
        def cameras(station: Self) -> dict[str, list[object]]:
            return {
                view: [getattr(own, key) for key in CameraConfig.model_fields] for view, own in station.by_view.items()
            }

        return cameras(self) == cameras(other)

    @model_validator(mode="after")
    def _shadows_have_recipes(self) -> Self:
        if unknown := next((name for name in self.shadows if name not in self.recipes), None):
            advice = "use the key `shadow`" if unknown == DEFAULT_RECIPE else "list it under recipes"
            raise ValueError(f"shadows.{unknown} is the shadow of no recipe: {advice}")
        return self

    @model_validator(mode="after")
    def _views_list_every_recipe(self) -> Self:
        if MAIN_VIEW in self.views:
            raise ValueError(f"the view name {MAIN_VIEW!r} stands for the station's own source: choose another")
        for name, view in self.views.items():
            if odd := sorted(view.recipes.keys() ^ self.recipes.keys()):
                raise ValueError(f"views.{name} must list the station's recipes and no others; they differ in {odd[0]}")
        return self

    @model_validator(mode="after")
    def _views_can_be_paired(self) -> Self:
        """Files are paired by name, and the frames of cameras by time."""
        if not self.views:
            return self
        for name, view in self.by_view.items():
            if view.watches_folder != self.watches_folder:
                raise ValueError(f"views.{name}: watched folders and cameras cannot see one part together")
            if not (view.watches_folder or view.is_paced):
                raise ValueError(f"{view_key(name, 'source')}: give fps, so that the videos are played side by side")
            try:
                view.require_geometry_to_match_source()
            except ValueError as error:
                raise ValueError(f"views.{name}: {error}") from None
        if self.watches_folder and len({view.source for view in self.by_view.values()}) <= len(self.views):
            raise ValueError("two views watch the same folder: give each its own")
        return self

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

    line: Name = Field(description="The line's name in topics.")
    state_dir: LocalPath = Field(default_factory=_default_state_dir, description="Holds the journal and evidence.")
    shifts: list[TimeOfDay] = Field([], max_length=24, description="When each shift starts, in local time.")
    mqtt: MqttConfig = Field(MqttConfig(), description="The broker.")
    http: HttpConfig = Field(HttpConfig(), description="The page and the metrics.")
    modbus: ModbusConfig = Field(ModbusConfig(), description="The server that a PLC talks to.")
    outbox: OutboxConfig = Field(OutboxConfig(), description="The journal's limits.")
    totals: TotalsConfig = Field(TotalsConfig(), description="The production totals' limits.")
    evidence: EvidenceConfig = Field(EvidenceConfig(), description="Which frames are kept.")
    stations: dict[Name, StationConfig] = Field(min_length=1, max_length=64, description="The stations, by name.")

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
