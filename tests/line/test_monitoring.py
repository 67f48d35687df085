"""The dashboard, the alert rules and the metrics, against a real Prometheus."""

import json
import re
import subprocess
import urllib.parse
from pathlib import Path

import yaml

from tests.rig.processes import Program, fetch, free_port, wait_for

CONFIGS = Path(__file__).parents[2] / "configs"


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_rules_and_their_unit_tests():
    promtool("check", "config", CONFIGS / "prometheus.yml")
    cases = Path(__file__).with_name("alerts_test.yml")
    promtool("test", "rules", cases)
    for rule in yaml.safe_load((CONFIGS / "alerts.yml").read_text())["groups"][0]["rules"]:
        assert rule["annotations"]["action"] and f'"{rule["alert"]}"' in cases.read_text()


def test_every_dashboard_query_returns_data(tmp_path, line, stacker, good_frames):
    daemon = line({"source": good_frames, "model": stacker, "loop": True, "fps": 20})
    exposed = fetch(f"{daemon.url}/metrics")[1]
    promtool("check", "metrics", input=exposed)
    assert all(f"\n{name}" in exposed for name in re.findall(r"edged_\w+", (CONFIGS / "alerts.yml").read_text()))

    scraping = (CONFIGS / "prometheus.yml").read_text().replace("9464", str(daemon.port)).replace(": 5s", ": 1s")
    (tmp_path / "prometheus.yml").write_text(scraping.replace("alerts.yml", str(CONFIGS / "alerts.yml")))
    address = f"127.0.0.1:{free_port()}"

    def answer(query):
        query = re.sub(r"\$(line|station)", ".*", query).replace("$__rate_interval", "1m")
        status, text = fetch(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        return status == 200 and [row for row in json.loads(text)["data"]["result"] if row["value"][1] != "NaN"]

    with Program() as prometheus:
        command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        prometheus.launch(command, tmp_path / "prometheus.log", cwd=tmp_path)
        wait_for(lambda: answer("count_over_time(edged_camera_up[1m]) > 2"), 60)
        for panel in json.loads((CONFIGS / "grafana-dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                assert answer(target["expr"]), panel["title"]
                assert answer(target["expr"])[0]["metric"]["line"] == "line1"
