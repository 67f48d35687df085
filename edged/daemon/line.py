"""A running line: its outputs, stations and servers, and how a new configuration is applied to them."""

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edged.config.schema import LineConfig
from edged.errors import BadInput, EdgedError
from edged.outputs.bundle import Outputs
from edged.outputs.evidence import EvidenceStore
from edged.outputs.evidence_keeper import EvidenceKeeper
from edged.outputs.metrics import Metrics
from edged.outputs.mqtt import Incoming, MqttLink
from edged.outputs.mqtt_client import Connector
from edged.outputs.outbox import Outbox
from edged.plc.server import PlcServer
from edged.stations.mqtt_requests import HANDLERS
from edged.stations.recipes import load_chosen_recipe
from edged.stations.station import Station
from edged.stations.status import clear_stale_condition
from edged.web.access import read_token
from edged.web.app import make_app
from edged.web.server import WebServer

# How long start-up waits to learn whether the broker and the cameras are there. It goes on without them.
FIRST_TRY_S = 3.0
log = logging.getLogger(__name__)


class Line:
    """Use `running`. Only the main thread changes a line."""

    def __init__(self, config: LineConfig) -> None:
        self.config = config
        self.stations: dict[str, Station] = {}
        self.token: str | None = None
        metrics = Metrics()
        outbox = Outbox(config.outbox_file, config.outbox, metrics)
        mqtt = MqttLink(config.line, Connector(config.mqtt), outbox, metrics, self._on_request)
        evidence = EvidenceKeeper(EvidenceStore(config.evidence_dir), config.evidence, metrics)
        self.outputs = Outputs(
            metrics, outbox, mqtt, evidence, config.state_dir, (config.evidence_dir, config.reviewed_dir)
        )
        self.web: WebServer | None = None
        self._plc: PlcServer | None = None

    def is_healthy(self) -> bool:
        return self.outputs.mqtt.is_working() and all(station.is_progressing() for station in self.stations.values())

    def maintain(self) -> None:
        self.outputs.outbox.maintain()
        self.outputs.evidence.maintain()
        for station in self.stations.values():
            station.maintain()

    def reload(self, config: LineConfig) -> None:
        """Raises, with the line as it was, if `config` cannot be applied."""
        if config.state_dir != self.config.state_dir:
            raise BadInput("state_dir: a change takes a restart")
        old = self.config
        try:
            self.apply(config)
        except Exception:
            if self.config is not old:
                self.apply(old)
            raise

    def apply(self, config: LineConfig) -> None:
        outputs = self.outputs
        # What can be known to fail comes first, while nothing has changed.
        connector, token = Connector(config.mqtt), read_token(config.http)
        recipes = {name: load_chosen_recipe(config, name) for name in config.stations}
        self.config, self.token = config, token
        self._serve_http()
        outputs.outbox.limits, outputs.evidence.config = config.outbox, config.evidence
        outputs.mqtt.expects_triggers = any(station.trigger == "mqtt" for station in config.stations.values())
        if (config.line, connector.settings) != (outputs.mqtt.line, outputs.mqtt.connector.settings):
            outputs.mqtt.reconnect(config.line, connector)

        before, stations = self.stations, {}
        for name, settings in config.stations.items():
            stations[name] = before.get(name) or Station(name, settings, recipes[name], outputs)
        self._serve_plc([stations[name] for name, settings in config.stations.items() if settings.trigger == "modbus"])
        self.stations = stations
        if not outputs.mqtt.is_working():
            outputs.evidence.start()
            outputs.mqtt.start()
            outputs.mqtt.tried.wait(FIRST_TRY_S)
        for name in before.keys() - stations.keys():
            before[name].stop()
            before[name].status.update(dict.fromkeys(before[name].status.conditions))  # or the broker keeps them
            outputs.metrics.remove_station(name)
        for name, station in stations.items():
            if name in before:
                station.reconfigure(config.stations[name], recipes[name])
            else:
                station.start()
        self._require_possible_cameras()

    def stop(self) -> None:
        with ThreadPoolExecutor(max(1, len(self.stations))) as pool:
            list(pool.map(Station.stop, self.stations.values()))
        for part in (self._plc, self.outputs.mqtt, self.outputs.evidence, self.web):
            if part:
                part.stop()
        self.outputs.outbox.close()

    def _on_request(self, station: str, kind: str, request: Incoming) -> None:
        if kind not in HANDLERS:
            if request.retained:
                clear_stale_condition(self.outputs.mqtt, station, kind.removeprefix("alarm/"), request.payload)
        elif found := self.stations.get(station):
            HANDLERS[kind](found, request)
        else:
            log.warning("Ignoring a %s for the unknown station %r", kind, station[:64])

    def _serve_http(self) -> None:
        if self.web and self.web.address == self.config.http.listen:
            return
        if self.web:
            self.web.stop()
            self.web = None
        self.web = WebServer(self.config.http.listen, make_app(self))

    def _serve_plc(self, wanted: list[Station]) -> None:
        earlier = self._plc
        if earlier and (earlier.address, list(earlier.handshakes)) != (self.config.modbus.listen, wanted):
            earlier.stop()
            self._plc = None
        if wanted and not self._plc:
            self._plc = PlcServer(self.config.modbus.listen, wanted, earlier)

    def _require_possible_cameras(self) -> None:
        """A camera that is unplugged may come back. One whose library is missing will not."""
        give_up = time.monotonic() + FIRST_TRY_S
        for name, station in self.stations.items():
            for key, camera in station.intake.cameras.items():
                camera.tried.wait(max(0, give_up - time.monotonic()))
                if camera.hopeless:
                    raise BadInput(f"stations.{name}.{key}: {camera.hopeless}")


@contextlib.contextmanager
def running(config: LineConfig) -> Iterator[Line]:
    with _sole_owner(config.state_dir):
        line = Line(config)
        try:
            line.apply(config)
            yield line
        finally:
            line.stop()


@contextlib.contextmanager
def _sole_owner(state_dir: Path) -> Iterator[None]:
    """Two daemons on one outbox would send each other's verdicts. A disk that refuses stops no inspection."""
    with contextlib.ExitStack() as stack:
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(state_dir, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EdgedError(f"another edged is using {state_dir}: give each line its own state_dir") from None
        except OSError as error:
            log.error("Cannot use state_dir %s: %s", state_dir, error.strerror)
        yield
