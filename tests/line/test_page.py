"""The live page in real Chromium, and who may use its API."""

import contextlib
import functools
import http.server
import json
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from edged.pictures.writing import write_picture
from tests.rig.parts import cap, write_series
from tests.rig.processes import edged, fetch, score, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NASTY_ID = "<img src=x onerror=alert(1)>"
TOKEN = "0123456789abcdef"

expect.set_options(timeout=15_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog))
        page.on("request", lambda request: "//127.0.0.1" in request.url or errors.append(request.url))
        yield page
        assert not errors


def test_a_reject_a_review_a_lost_camera_and_a_restart(tmp_path, line, page, fusion):
    frames = write_series(tmp_path / "frames", 6)
    daemon = line({"source": frames, "model": fusion, "deadline_ms": 500})
    page.goto(daemon.url)
    verdict = page.locator(".verdict strong")
    expect(verdict).to_have_text("✔ PASS")

    write_picture(frames / f"{NASTY_ID}.png", cap(0, "stain"))
    expect(verdict).to_have_text("✖ FAIL")
    expect(page.locator(".about")).to_contain_text(NASTY_ID)
    expect(page.locator(".rejects button").first).to_contain_text(NASTY_ID)
    assert page.locator(".frame").evaluate("image => image.naturalWidth") == 192
    for name, size in {"phone": (390, 844), "panel": (1280, 800)}.items():
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        page.wait_for_timeout(600)
        assert page.evaluate("document.documentElement.scrollWidth") == size[0]
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

    page.get_by_label("Part id").fill(NASTY_ID)
    page.get_by_role("button", name="Find").click()
    for label in ("good", "defective"):
        page.get_by_role("button", name=f"Mark {label}").click()
        expect(page.locator("#review-status")).to_contain_text(f"Marked {label}")
    page.screenshot(path=tmp_path / "review.png")
    assert [path.parent.name for path in (tmp_path / "state/reviewed").rglob("*.png")] == ["defective"]
    page.get_by_role("button", name="Close").click()

    frames.rename(tmp_path / "away")
    expect(page.locator(".conditions")).to_contain_text("camera lost")
    expect(verdict).to_have_text("⚠ NOT READY")

    daemon.stop()
    expect(page.get_by_role("alert")).to_contain_text("No connection to the daemon")
    expect(verdict).to_have_text("NO DATA")
    (tmp_path / "away").rename(frames)
    daemon.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator(".rejects button").first).to_contain_text("marked defective")


def test_pictures_and_changes_need_the_token(tmp_path, line, page, stacker, good_frames):
    (tmp_path / "token").write_text(TOKEN + "\n")
    daemon = line({"source": good_frames, "model": stacker}, http={"token_file": "token"})
    for path, body in {
        "live": None,
        "records": None,
        "records/1/picture": None,
        "records/1/label": {"label": "good"},
    }.items():
        assert fetch(f"{daemon.url}/api/{path}", body, {"Authorization": "Bearer wrong"})[0] == 401
    assert fetch(f"{daemon.url}/metrics")[0] == 200
    page.goto(daemon.url)
    page.get_by_label("This line needs its token").fill(TOKEN)
    page.get_by_role("button", name="Open").click()
    expect(page.locator(".verdict strong")).to_have_text("✔ PASS")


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


def test_from_a_wrong_verdict_through_review_and_retraining_to_the_right_one(tmp_path, line, hear, fusion, caps):
    """A new, darker batch of material is good, but the model has never seen it."""
    new_batch = {"colour": (70, 50, 130)}
    frames = write_series(tmp_path / "frames", 10, **new_batch)
    daemon = line({"source": frames, "model": fusion, "recipes": {"new": "new.edged"}})
    assert {v["verdict"] for v in hear.wait("cap/verdict", 10)} == {"fail"}

    wait_for(lambda: len(json.loads(fetch(f"{daemon.url}/api/records")[1])) == 10)
    for number in range(10):
        (record,) = json.loads(fetch(f"{daemon.url}/api/records?part_id={number}")[1])
        reviewed = json.loads(fetch(f"{daemon.url}/api/records/{record['id']}/label", {"label": "good"})[1])["folder"]
    edged("train", caps, reviewed, "-o", tmp_path / "new.edged", "--size", 128)

    write_series(shutil.copytree(caps, tmp_path / "later") / "good", 4, first=50, **new_batch)
    figures = json.loads(
        edged("evaluate", tmp_path / "new.edged", tmp_path / "later", "--against", fusion, "--json").stdout
    )
    assert (figures["good"], figures["defective"]) == (figures["against"]["good"], figures["against"]["defective"])
    mended = [row["path"] for row in figures["changed"] if (row["label"], row["after"]) == ("good", "pass")]
    assert len(mended) >= 3

    hear.send("cap/command", {"id": "1", "recipe": "new"})
    assert hear.wait("cap/reply")[0]["ok"]
    shutil.copy(mended[-1], frames / "x-good.png")
    write_picture(frames / "y-chipped.png", cap(60, "chip", **new_batch))
    assert [v["verdict"] for v in hear.wait("cap/verdict", 12)[10:]] == ["pass", "fail"]
    assert score(fusion, frames / "x-good.png")[0]["verdict"] == "fail"
