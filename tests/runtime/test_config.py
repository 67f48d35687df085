import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edged.config.loading import load_config
from edged.config.schema import StationConfig
from edged.config.source import parse_source
from edged.errors import BadInput
from tests.rig.processes import toml

CLEAN = """line = "línea 1"
[mqtt]
port = 1884
[stations.cap]
source = "frames/"
model = "models/cap.edged"
deadline_ms = 100
"""


@pytest.fixture
def load(tmp_path):
    for name in ("frames", "models"):
        (tmp_path / name).mkdir()
    (tmp_path / "models/cap.edged").touch()

    def load(text, encoding="utf-8"):
        (tmp_path / "line.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "line.toml")

    return load


def test_a_file_from_windows_is_the_same(load, tmp_path):
    windows = CLEAN.replace("\n", "\r\n").replace('"models/cap.edged"', r"'models\cap.edged'").replace("100", '"100"')
    assert load(windows, "utf-8-sig") == load(CLEAN)
    assert load(CLEAN).stations["cap"].model == tmp_path / "models/cap.edged"
    with pytest.raises(BadInput, match="UTF-8"):
        load(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("deadline_ms", "deadline", "stations.cap.deadline: unknown key; did you mean deadline_ms"),
        ("[mqtt]", "[mqt]", "mqt: unknown key; did you mean mqtt"),
        ("port", "prot", "mqtt.prot: unknown key; did you mean"),
        ("100", '"soon"', "stations.cap.deadline_ms: Input should be a valid number"),
        ("100", "true", "give a number"),
        ("100", "100\ndelay_ms = 100", "longer than delay_ms"),
        ("deadline_ms = 100", 'geometry_source = "frames"', "the same as source"),
        ("[stations.cap]", "[[stations.cap]]", r"write \[stations.NAME\]"),
        ("cap.edged", "cup.edged", "stations.cap.model: .*cup.edged: No such file"),
        ("frames/", "frame/", "stations.cap.source: .*No such file"),
        ("models/cap", r"models\cap", "line 6.*paths with /"),
        ("stations.cap", 'stations."a/#"', "a name has"),
        ("port = 1884", 'host = "mqtt://broker:1883"', "mqtt.host: give a host name"),
        ("port = 1884", 'ca_file = "models/cap.edged"', "tls = true"),
        ("[mqtt]\nport = 1884", '[http]\nlisten = "0.0.0.0:80"', "set token_file"),
        ('line = "línea 1"', "", "line: missing"),
        ("[mqtt]", 'shifts = ["6 am"]\n[mqtt]', "shifts.0: give the time at which the shift starts"),
        ("port = 1884", 'shifts = ["06:00"]', "mqtt.shifts: this key belongs at the top of the file"),
        ("deadline_ms = 100", 'shadows.red = "x.edged"', "shadows.red is the shadow of no recipe"),
        ("deadline_ms = 100", 'views.side = {source = 1, model = "models/cap.edged"}', "watched folders and cameras"),
        ("deadline_ms = 100", "views.side = {source = 1, modl = 1}", "modl: unknown key; did you mean model"),
        (
            "deadline_ms = 100",
            'views.side = {source = "models", model = "models/cap.edged", recipes.red = "x.edged"}',
            "views.side must list the station's recipes and no others; they differ in",
        ),
    ],
)
def test_a_fault_names_the_file_the_key_and_the_fix(load, old, new, message):
    with pytest.raises(BadInput, match=f"(?s)line.toml: .*{message}"):
        load(CLEAN.replace(old, new))


def test_variables_override_the_file(load, monkeypatch, tmp_path):
    variables = {"EDGED_MQTT__HOST": "broker", "EDGED_STATIONS__CAP__SOURCE": "0", "EDGED_HTTP__LISTEN": "[::1]:80"}
    for name, value in {**variables, "STATE_DIRECTORY": str(tmp_path / "unit")}.items():
        monkeypatch.setenv(name, value)
    config = load(CLEAN)
    assert (config.mqtt.host, config.mqtt.port, config.http.listen) == ("broker", 1884, ("::1", 80))
    assert (config.stations["cap"].source.address, config.state_dir) == ("/dev/video0", tmp_path / "unit")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(sorted(StationConfig.model_fields)),
    st.text(max_size=8) | st.sampled_from(["~nobody-here/x", "x" * 5000, "٣", [], {}]) | st.integers() | st.booleans(),
)
def test_any_value_is_taken_or_explained(load, key, value):
    with contextlib.suppress(BadInput):
        assert (
            load(
                toml({"line": "a", "stations": {"cap": {"source": "frames", "model": "models/cap.edged", key: value}}})
            ).line
            == "a"
        )


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:hunter2@cam/1",
        "rtsp://admin:x@hunter2/y@cam/1",
        "http://cam/v?user=a&password=hunter2",
        'gst:rtspsrc user-pw="a hunter2" ! fakesink',
    ],
)
def test_a_password_is_never_shown(source, tmp_path):
    parsed = parse_source(source, tmp_path)
    assert "hunter2" not in repr(parsed) + parsed.redact(f"cannot open {source}")
