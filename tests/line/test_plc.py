import asyncio
import csv
from types import SimpleNamespace

import pytest
from pymodbus.client import AsyncModbusTcpClient

from edged.adapters.modbus.adapter import ModbusAdapter
from edged.adapters.modbus.handshake import Control, Status
from edged.config.values import Address
from edged.model.kinds import kind_number
from tests.rig.cameras import capture_processes
from tests.rig.parts import BLUE, write_series
from tests.rig.plc import Plc
from tests.rig.processes import edged, free_port, score


@pytest.fixture
def plant(tmp_path, line, fusion, blue_fusion):
    """Blue caps go by, so they fail under recipe 0 and pass under recipe 1."""
    frames = write_series(tmp_path / "frames", 8, colour=BLUE)
    for row in score(blue_fusion, frames):
        if row["verdict"] != "pass":
            (frames / row["path"]).unlink()
    port = free_port()
    recipes = {"blue": blue_fusion, "absent": "absent.edged"}
    station = {
        "source": frames,
        "loop": True,
        "fps": 200,
        "trigger": "modbus",
        "model": fusion,
        "recipes": recipes,
        "stall_s": 1,
    }
    return line(station, modbus={"listen": f"127.0.0.1:{port}"}), port


@pytest.mark.parametrize(("parts", "scan"), [(200, 0.01), (400, 0.001)])
def test_every_part_has_one_result_from_the_right_recipe(plant, hear, parts, scan):
    plc, expected = Plc(plant[1], scan=scan), []
    for part in range(parts):
        recipe = (part * 20 // parts + 1) % 2
        if part % (parts // 20) == 0:
            assert plc.load(recipe) and plc.active == recipe
        assert plc.inspect(70_000 + part) == (70_000 + part, [Status.FAIL, Status.PASS][recipe], recipe)
        expected.append((str(70_000 + part), ["default", "blue"][recipe]))
    assert plc.missed == 0
    assert [(v["part_id"], v["recipe"]) for v in hear.wait("cap/verdict", parts)] == expected


def test_a_result_is_held_and_a_trigger_over_it_is_missed(plant, hear):
    plc = Plc(plant[1], unit=255)
    plc.trigger(1)
    plc.scan_until(Status.RESULT_VALID)
    plc.part, plc.control = 2, Control.TRIGGER
    assert plc.scan() == Status.RESULT_VALID | Status.FAIL | Status.MISSED_TRIGGER
    assert (plc.result_part, plc.missed) == (1, 1)
    first, second = hear.wait("cap/verdict", 2)
    assert plc.score == pytest.approx(first["score"]) and second["reason"].startswith("missed trigger")
    plc.control = Control.RESULT_ACK | Control.CLEAR_MISSED
    assert plc.scan() == 0 and plc.result_part == 0
    assert plc.client.write_register(100, 8).isError() and plc.client.write_coil(0, True).isError()
    assert not plc.load(2) and not plc.load(9) and plc.active == 0


def test_a_lost_camera_is_a_fault_and_its_part_is_not_inspected(plant):
    daemon, port = plant
    plc = Plc(port)
    plc.scan_until(Status.READY)
    beat = plc.heartbeat
    capture_processes(daemon)[0].suspend()
    plc.trigger(1)
    plc.scan_until(Status.FAULT)
    plc.scan_until(Status.RESULT_VALID)
    assert Status.NOT_INSPECTED in plc.status and plc.heartbeat != beat


def test_a_reload_keeps_a_held_result_and_the_chosen_recipe(plant):
    daemon, port = plant
    plc, station = Plc(port), daemon.keys["stations"]["cap"]
    assert plc.load(1)
    plc.trigger(5)
    plc.scan_until(Status.RESULT_VALID)
    daemon.keys["stations"]["second"] = dict(station)
    daemon.save()
    daemon.reload()
    plc = Plc(port)
    assert (plc.status, plc.result_part) == (Status.RESULT_VALID | Status.PASS, 5)
    assert Plc(port, unit=2).inspect(6) == (6, Status.FAIL, 0)

    station["recipes"] = {}
    daemon.save()
    daemon.reload()
    assert "blue is the running recipe" in daemon.log and Plc(port).active == 1


def test_the_time_before_the_server_listens_is_no_pause():
    """Loading the models takes a while, and a PLC may trigger the moment that the station is ready."""
    waits = []

    def trigger(part_id, late, refusal):
        waits.append(late)

    async def run():
        port = free_port()
        config = SimpleNamespace(
            modbus=SimpleNamespace(listen=Address("127.0.0.1", port)),
            stations={"cap": SimpleNamespace(trigger="modbus")},
        )
        adapter = ModbusAdapter(SimpleNamespace(stations={"cap": SimpleNamespace(trigger=trigger)}))
        await asyncio.sleep(1)
        await adapter.apply(config)
        async with AsyncModbusTcpClient("127.0.0.1", port=port) as plc:
            for control in (0, Control.TRIGGER):
                await plc.write_register(0, int(control))
        await adapter.stop()

    asyncio.run(run())
    assert waits == [pytest.approx(0, abs=0.5)]


def test_a_defects_kind_reaches_the_plc_mqtt_evidence_and_metrics(tmp_path, line, hear, fusion):
    port, frames = free_port(), write_series(tmp_path / "frames", 1, "stain")
    station = {"source": frames, "loop": True, "fps": 50, "trigger": "modbus", "model": fusion}
    daemon = line(station, modbus={"listen": f"127.0.0.1:{port}"})
    assert daemon.metric("edged_defects_total", kind="scratch") == 0
    plc = Plc(port)
    plc.trigger(1)
    plc.scan_until(Status.RESULT_VALID)
    assert plc.kind == kind_number("stain") and hear.wait("cap/verdict")[0]["kind"] == "stain"
    assert daemon.metric("edged_defects_total", kind="stain") == daemon.metric("edged_defects_total") == 1
    plc.control = Control.RESULT_ACK
    plc.scan()
    assert plc.kind == 0
    daemon.stop()
    assert next(csv.DictReader(edged("evidence", daemon.config).stdout.splitlines()))["kind"] == "stain"
