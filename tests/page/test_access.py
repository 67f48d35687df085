"""Who may use the page and its API."""

import contextlib
import functools
import http.server
import subprocess
import sys
import threading
from pathlib import Path

from tests.rig.parts import write_series
from tests.rig.processes import fetch, wait_for

ROOT = Path(__file__).parents[2]
TOKEN = "0123456789abcdef"


def test_pictures_and_changes_need_the_token(tmp_path, line, stacker, good_frames):
    (tmp_path / "token").write_text(TOKEN + "\n")
    daemon = line({"source": good_frames, "model": stacker}, http={"token_file": "token"})
    paths = [
        "live",
        "totals",
        "stations/cap/parts",
        "records",
        "queue",
        "records/1/picture",
        "reviewed/cap/default.zip",
    ]
    for path in paths:
        assert fetch(f"{daemon.url}/api/{path}", None, {"Authorization": "Bearer wrong"})[0] == 401
    assert fetch(f"{daemon.url}/api/records/1/label", {"label": "good"})[0] == 401
    assert fetch(f"{daemon.url}/api/live", None, {"Authorization": f"Bearer {TOKEN}"})[0] == 200
    assert fetch(f"{daemon.url}/metrics")[0] == 200


def test_a_phone_on_the_network_reviews_in_chromium_and_in_firefox(tmp_path, isolated, stacker):
    write_series(tmp_path / "frames", 2, "stain")
    command = [*isolated, sys.executable, "-m", "tests.page.phone_trial", tmp_path, stacker]
    trial = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert trial.returncode == 0, trial.stderr
    assert sorted(path.parent.name for path in tmp_path.glob("state/reviewed/**/*.[pb][nm][gp]")) == ["good", "stain"]


@contextlib.contextmanager
def other_site(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_site_can_neither_read_nor_change(tmp_path, line, page, stacker, good_frames):
    daemon = line({"source": good_frames, "model": stacker})
    record = f"{daemon.url}/api/records/1"
    wait_for(lambda: fetch(f"{record}/picture")[0] == 200)
    attempts = """async (record) => [
        await fetch(record + "/picture").then(() => "read", () => "refused"),
        await new Promise((done) => Object.assign(new Image(),
            {onload: () => done("read"), onerror: () => done("refused"), src: record + "/picture"})),
        await fetch(record + "/label", {method: "POST", mode: "no-cors", body: '{"label": "good"}'}).catch(() => {}),
    ]"""
    with other_site(good_frames) as address:
        page.goto(address)
        assert page.evaluate(attempts, record)[:2] == ["refused", "refused"]
    assert fetch(f"{record}/picture", headers={"Host": "rebound.example"})[0] == 403
    assert fetch(f"{record}/label", {"label": "good"}, {"Origin": "http://other.example"})[0] == 403
    assert fetch(f"{record}/label", {"label": "../x"})[0] == 400
    assert not (tmp_path / "state/reviewed").exists()
