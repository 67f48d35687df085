"""The product as a stranger gets it: a wheel, outside the checkout."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from edged.cli import BUILT_IN
from tests.rig.processes import Daemon, edged

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    run(sys.executable, "-m", "venv", folder, check=True)
    run(folder / "bin/pip", "install", ROOT, check=True)
    return folder


def test_the_runtime_is_small_and_runs_a_line(runtime, tmp_path, broker, hear, fusion, good_frames, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert int(run("du", "-sm", runtime).stdout.split()[0]) <= 450
    with Daemon(
        tmp_path, broker.port, {"cap": {"source": good_frames, "model": fusion}}, [runtime / "bin/edged"]
    ).start():
        assert hear.wait("cap/verdict", 8)[0]["score"] is not None


def test_training_names_the_missing_extra(runtime, caps, tmp_path):
    for extra, arguments in {"fusion": ["train", caps, "-o", "m"], "export": ["demo"]}.items():
        result = run(runtime / "bin/edged", *arguments, cwd=tmp_path)
        assert result.returncode == 1 and f"`{extra}` extra" in result.stderr and "Traceback" not in result.stderr


def test_the_shipped_unit_is_valid_and_hardened(runtime, tmp_path):
    run(runtime / "bin/edged", "files", tmp_path, check=True)
    assert (tmp_path / "configs/line.toml").exists()
    unit = tmp_path / "systemd/edged.service"
    unit.write_text(unit.read_text().replace("/opt/edged", str(runtime)))
    verified = run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    assert verified.returncode == 0 and "edged.service" not in verified.stderr, verified.stderr
    exposure = re.search(
        r"exposure level for edged.service: ([\d.]+)", run("systemd-analyze", "security", "--offline=true", unit).stdout
    )
    assert float(exposure[1]) <= 2.5


@pytest.mark.parametrize("command", [*BUILT_IN, "demo", "evaluate", "train"])
def test_help_has_an_example(command):
    assert f"Example: edged {command}" in edged(command, "--help").stdout


def test_the_demo_shows_verdicts_from_its_broker():
    result = edged("demo", "--seconds", 3)
    assert re.search(r"000-good +pass", result.stdout) and re.search(r"002-(\w+) +fail +\1:", result.stdout)
    assert re.search(r"tray +000-empty +fail +missing in pocket \d", result.stdout)
    assert "mosquitto_sub" in result.stderr and "http://127.0.0.1:" in result.stderr
