"""The Modbus TCP server. Each station with `trigger = "modbus"` is one unit id."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from edged.adapters.adapter import Adapter, LineAccess
from edged.adapters.lateness import CHECK_EVERY_S, Lateness
from edged.adapters.modbus.handshake import INPUTS, OUTPUT_START, OUTPUTS, Handshake
from edged.codes import Refusal
from edged.config.schema import LineConfig
from edged.config.values import Address
from edged.errors import EdgedError
from edged.storage.changes import Entry
from edged.storage.cursor import Cursor
from edged.verdict import Verdict

REGISTER_FUNCTIONS = (3, 4, 6, 16, 22, 23)

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class _Unit:
    """One station, as its handshake sees it."""

    def __init__(self, name: str, line: LineAccess, seconds_late: Callable[[], float]) -> None:
        self._name, self._line, self._seconds_late = name, line, seconds_late
        self.handshake = Handshake(self)
        self._accepted: asyncio.Future[None] | None = None

    def is_ready(self) -> bool:
        return self._line.stations[self._name].state.ready

    def recipes(self) -> list[str]:
        return list(self._line.stations[self._name].config.models)

    def active_recipe(self) -> str:
        return self._line.stations[self._name].state.recipe

    def trigger(self, part_id: str, refusal: Refusal | None) -> None:
        station = self._line.stations[self._name]
        self._accepted = station.trigger(part_id, late=self._seconds_late(), refusal=refusal)

    def change_over(self, recipe: str, on_done: Callable[[str | None], None]) -> None:
        self._line.stations[self._name].change_over(recipe, on_done)

    async def access(
        self, function: int, _start: int, address: int, count: int, registers: list[int], values: Sequence[int] | None
    ) -> ExcCodes | None:
        """pymodbus calls this before each read or write, once it has checked the addresses."""
        if function not in REGISTER_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if self._name not in self._line.stations:
            return ExcCodes.DEVICE_BUSY
        if values:
            registers[address : address + count] = values
            if address == 0:
                self.handshake.write(registers[:INPUTS])
            return None
        if self._accepted and not self._accepted.done():
            # The PLC sees TRIGGER_ACK only once a kill cannot lose the trigger. The journal keeps this wait short.
            await asyncio.shield(self._accepted)
        registers[OUTPUT_START : OUTPUT_START + OUTPUTS] = self.handshake.read()
        return None


class ModbusAdapter(Adapter):
    def __init__(self, line: LineAccess) -> None:
        super().__init__(line)
        self._lateness = Lateness()
        self._units: dict[str, _Unit] = {}
        """By station. A held result outlives a reload, even one that fails."""
        self._server: ModbusTcpServer | None = None
        self._served: tuple[Address, list[str]] | None = None
        self._checking: asyncio.Task[None] | None = None

    async def apply(self, config: LineConfig) -> None:
        """Unit ids count from 1, in the order of the file."""
        address = config.modbus.listen
        names = [name for name, station in config.stations.items() if station.trigger == "modbus"]
        if self._served == (address, names):
            return
        if self._served and self._served[0].port == address.port:
            await self.stop()
        if self._server is None:
            self._lateness = Lateness()  # no request can have waited while nothing listened
        server = await self._listen(address, names) if names else None
        await self.stop()
        if server:
            self._server, self._served = server, (address, names)
            self._checking = asyncio.create_task(self._check_loop())

    async def stop(self) -> None:
        if self._server and self._checking:
            self._checking.cancel()
            await self._server.shutdown()
        self._server = self._served = None

    def on_verdict(self, verdict: Verdict, entry: Entry, cursors: list[Cursor]) -> None:
        if unit := self._units.get(verdict.station):
            unit.handshake.on_verdict(verdict)

    def on_removed(self, station: str) -> None:
        self._units.pop(station, None)

    def _seconds_late(self) -> float:
        return self._lateness.seconds()

    async def _check_loop(self) -> None:
        """While this runs on time, no request has waited for the loop."""
        while True:
            self._lateness.passed(time.monotonic())
            await asyncio.sleep(CHECK_EVERY_S)

    async def _listen(self, address: Address, names: list[str]) -> ModbusTcpServer:
        units = [self._units.setdefault(name, _Unit(name, self.line, self._seconds_late)) for name in names]
        blocks = [
            SimData(0, count=INPUTS, datatype=DataType.REGISTERS),
            SimData(OUTPUT_START, count=OUTPUTS, datatype=DataType.REGISTERS, readonly=True),
        ]
        # PLCs often send unit 0 or 255 to a TCP device; with one station, any unit id means it.
        devices = [
            SimDevice(number if len(units) > 1 else 0, blocks, action=partial(_Unit.access, unit))
            for number, unit in enumerate(units, 1)
        ]
        try:
            server = ModbusTcpServer(devices, address=address, max_silence=600)
            await server.serve_forever(background=True)
        except OSError, RuntimeError:
            raise EdgedError(
                f"modbus.listen: cannot listen on {address}; is it in use, or a port under 1024?"
            ) from None
        return server
