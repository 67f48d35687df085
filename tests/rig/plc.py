import struct
import time

from pymodbus.client import ModbusTcpClient

from edged.adapters.modbus.handshake import Control, Status


class Plc:
    """Plays a PLC: each scan writes its outputs and reads its inputs, as docs/plc.md describes."""

    def __init__(self, port, unit=1, scan=0.01):
        self.client, self.unit, self.period = ModbusTcpClient("127.0.0.1", port=port), unit, scan
        assert self.client.connect()
        self.control, self.part, self.recipe = Control(0), 0, 0
        self._next_scan = time.monotonic()
        self.scan()

    def scan(self):
        time.sleep(max(0, self._next_scan - time.monotonic()))
        self._next_scan = max(self._next_scan + self.period, time.monotonic())
        outputs = [int(self.control), self.part >> 16, self.part & 0xFFFF, self.recipe]
        reply = self.client.readwrite_registers(
            read_address=100, read_count=10, write_address=0, values=outputs, device_id=self.unit
        )
        fields = struct.unpack(">HHIHfHHH", struct.pack(">10H", *reply.registers))
        status, self.heartbeat, self.result_part, self.result_recipe, self.score = fields[:5]
        self.active, self.missed, self.kind = fields[5:]
        self.status = Status(status)
        return self.status

    def scan_until(self, bits):
        end = time.monotonic() + 20
        while not self.scan() & bits:
            assert time.monotonic() < end, f"no {bits!r} in {self.status!r}"

    def trigger(self, part):
        self.control &= ~Control.RESULT_ACK
        self.scan_until(Status.READY)
        self.part = part
        self.control |= Control.TRIGGER
        self.scan_until(Status.TRIGGER_ACK)
        self.control &= ~Control.TRIGGER

    def inspect(self, part):
        """Returns the result's part id, outcome bits and recipe."""
        self.trigger(part)
        self.scan_until(Status.RESULT_VALID)
        result = self.result_part, self.status & (Status.PASS | Status.FAIL | Status.NOT_INSPECTED), self.result_recipe
        self.control |= Control.RESULT_ACK
        assert Status.RESULT_VALID not in self.scan()
        return result

    def load(self, recipe):
        self.recipe = recipe
        self.control |= Control.LOAD_RECIPE
        self.scan_until(Status.RECIPE_DONE | Status.RECIPE_ERROR)
        done = Status.RECIPE_DONE in self.status
        self.control &= ~Control.LOAD_RECIPE
        self.scan()
        return done
