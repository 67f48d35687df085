"""The Modbus TCP server. Each station with `trigger = "modbus"` is one unit id."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from edged.config.schema import Address
from edged.errors import EdgedError
from edged.lateness import CHECK_EVERY_S, Lateness
from edged.plc.handshake import INPUTS, OUTPUT_START, OUTPUTS, Handshake
from edged.stations.station import Station
from edged.verdict import Verdict

REGISTER_FUNCTIONS = (3, 4, 6, 16, 22, 23)

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class _StationCamera:
    def __init__(self, station: Station, lateness: Lateness) -> None:
        self._station, self._lateness = station, lateness

    def is_ready(self) -> bool:
        return self._station.status.ready

    def recipes(self) -> list[str]:
        return list(self._station.config.models)

    def active_recipe(self) -> str:
        return self._station.recipe.name

    def trigger(self, part_id: str, on_verdict: Callable[[Verdict], None] | None, refusal: str | None) -> None:
        self._station.trigger(part_id, on_verdict, refusal, late=self._lateness.seconds())

    def change_over(self, recipe: str, on_done: Callable[[str | None], None]) -> None:
        self._station.change_over(recipe, on_done)


class PlcServer:
    def __init__(self, address: Address, stations: Sequence[Station], earlier: "PlcServer | None") -> None:
        """Listens at once. Unit ids count from 1, in the order of `stations`; their held results outlive a reload."""
        self.address = address
        self._loop = asyncio.new_event_loop()
        self.lateness: Lateness = earlier.lateness if earlier else Lateness()
        kept = earlier.handshakes if earlier else {}
        self.handshakes: dict[Station, Handshake] = {
            one: kept.get(one) or Handshake(_StationCamera(one, self.lateness)) for one in stations
        }
        try:
            self._server = self._loop.run_until_complete(self._listen(dict(enumerate(self.handshakes.values(), 1))))
        except (OSError, RuntimeError):
            self._loop.close()
            raise EdgedError(
                f"modbus.listen: cannot listen on {address}; is it in use, or a port under 1024?"
            ) from None
        self._loop.call_soon(self._check_loop)
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._loop).result(2)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _check_loop(self) -> None:
        """While this runs on time, no request has waited for the loop."""
        self.lateness.passed(time.monotonic())
        self._loop.call_later(CHECK_EVERY_S, self._check_loop)

    async def _listen(self, handshakes: Mapping[int, Handshake]) -> ModbusTcpServer:
        blocks = [
            SimData(0, count=INPUTS, datatype=DataType.REGISTERS),
            SimData(OUTPUT_START, count=OUTPUTS, datatype=DataType.REGISTERS, readonly=True),
        ]
        # PLCs often send unit 0 or 255 to a TCP device; with one station, any unit id means it.
        devices = [
            SimDevice(unit if len(handshakes) > 1 else 0, blocks, action=partial(_access, handshake))
            for unit, handshake in handshakes.items()
        ]
        server = ModbusTcpServer(devices, address=self.address, max_silence=600)
        await server.serve_forever(background=True)
        return server


async def _access(
    handshake: Handshake,
    function: int,
    _start: int,
    address: int,
    count: int,
    registers: list[int],
    values: Sequence[int] | None,
) -> ExcCodes | None:
    """pymodbus calls this before each read or write, once it has checked the addresses."""
    if function not in REGISTER_FUNCTIONS:
        return ExcCodes.ILLEGAL_FUNCTION
    if values:
        registers[address : address + count] = values
        if address == 0:
            handshake.write(registers[:INPUTS])
    else:
        registers[OUTPUT_START : OUTPUT_START + OUTPUTS] = handshake.read()
    return None
