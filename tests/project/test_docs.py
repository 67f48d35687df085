"""The documented configurations, payloads, metrics and registers are the real ones."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from edged.adapters.modbus.handshake import Control, Status
from edged.codes import Code
from edged.config.loading import load_config
from edged.config.schema import LineConfig, Section, StationConfig
from edged.metrics import Metrics
from edged.stations.interface import CONDITIONS
from edged_export.commands import train
from tests.rig.cameras import capture_processes

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def first_column(page, after):
    table = PAGES[page].partition(after)[2].partition("\n#")[0]
    return {name for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for name in re.findall(r"`(.*?)`", cell)}


@pytest.mark.parametrize(
    "text", blocks("".join(PAGES.values()), "toml") + [path.read_text() for path in sorted(ROOT.glob("configs/*.toml"))]
)
def test_configurations_load(tmp_path, text):
    (tmp_path / "frames").mkdir()
    for name in re.findall(r'(?:model|_file) = "(.*?)"', text):
        (tmp_path / name).touch()
    (tmp_path / "line.toml").write_text(text)
    assert load_config(tmp_path / "line.toml").stations.keys() == tomllib.loads(text)["stations"].keys()


def test_every_key_and_option_is_documented():
    keys = {"line", "state_dir", "shifts", *StationConfig.model_fields}
    for section, field in LineConfig.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys |= {f"{section}.{key}" for key in type(field.default).model_fields}
    assert first_column("configuration.md", "## Keys") == keys
    assert [
        option.name
        for option in train.params[2:]
        if not any(name in PAGES["training.md"] for name in option.opts + option.secondary_opts)
    ] == []


def test_every_key_describes_itself():
    sections = [LineConfig, *Section.__subclasses__(), StationConfig]
    assert [key for one in sections for key, field in one.model_fields.items() if not field.description] == []


def test_metrics_conditions_and_registers():
    names = {
        one.name + "_total" * (one.type == "counter")
        for one in Metrics().registry.collect()
        if one.name.startswith("edged_")
    }
    assert first_column("monitoring.md", "## Metrics") == names
    assert first_column("monitoring.md", "## Conditions") == set(CONDITIONS)
    assert first_column("troubleshooting.md", "## Conditions") == set(CONDITIONS)
    assert first_column("troubleshooting.md", "## Codes") == set(Code)
    assert first_column("mqtt.md", "| `code` | `reason` starts") == set(Code)
    assert all(f"| {bit.value.bit_length() - 1} | `{bit.name}` |" in PAGES["plc.md"] for bit in [*Control, *Status])


def test_payloads(line, hear, fusion, caps):
    verdict, state, condition, trigger, command, reply = map(json.loads, blocks(PAGES["mqtt.md"], "json"))
    frames = caps / "stain"
    station = {"source": frames, "loop": True, "trigger": "mqtt", "window_ms": 2000, "deadline_ms": 10_000}
    daemon = line({**station, "model": fusion, "recipes": {"blue": fusion}})
    hear.send("cap/trigger", trigger)
    (real,) = hear.wait("cap/verdict")
    assert {key: type(value) for key, value in real.items()} == {key: type(value) for key, value in verdict.items()}
    assert (
        real["regions"][0].keys() == verdict["regions"][0].keys()
        and real["branches"].keys() == verdict["branches"].keys()
    )
    hear.send("cap/command", command)
    assert hear.wait("cap/reply") == [reply]
    capture_processes(daemon)[0].kill()
    assert (
        hear.wait("cap/alarm/camera_lost")[0].keys() == condition.keys()
        and hear.on("cap/state")[-1].keys() == state.keys()
    )


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if page == "README.md" else ROOT / "docs") / (target or page)
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                    page,
                    anchor,
                )
