"""The line's screen and a station's screen in Chromium, against a real daemon."""

import re
import shutil
import signal

from playwright.sync_api import expect

from edged.adapters.web.troubles import WORDS
from edged.pictures.writing import write_picture
from edged.stations.interface import CONDITIONS
from tests.rig.browser import PHONE, check_screen
from tests.rig.parts import cap, write_series

LONG_ID = "<b>lot-" + "0123456789" * 8


def test_every_condition_has_words():
    assert WORDS.keys() - {"not_ready", "no_broker"} == set(CONDITIONS)


def test_trouble_comes_first_among_24_stations_and_a_lost_daemon_is_in_view(tmp_path, line, broker, page, stacker):
    frames, last = write_series(tmp_path / "frames", 1), write_series(tmp_path / "last", 1)
    stations = {f"press {number}": {"source": frames, "model": stacker} for number in range(23)}
    daemon = line(stations=stations | {"zinc": {"source": last, "model": stacker}})
    page.goto(daemon.url)
    expect(page.locator("header")).to_contain_text("24 stations ready")
    expect(page.locator(".card").last).to_be_in_viewport(ratio=1)

    shutil.rmtree(last)
    first = page.locator(".card").first
    expect(first).to_contain_text(
        re.compile(r"zinc.*NOT READY.*No pictures from the camera since \d.*Check the camera")
    )
    expect(first).to_be_in_viewport(ratio=1)
    broker.stop()
    expect(page.get_by_role("main")).to_contain_text("No connection to the MQTT broker since")
    check_screen(page, tmp_path / "line")

    page.set_viewport_size(PHONE)
    page.locator(".card").last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("press 22")
    expect(page.locator("header")).to_contain_text("zinc: No pictures from the camera")
    page.go_back()
    page.locator(".card").last.scroll_into_view_if_needed()
    daemon.send(signal.SIGSTOP)
    expect(page.get_by_role("alert")).to_contain_text("No connection to the daemon")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.locator(".banner strong")).to_have_text(["NO DATA"] * 24)
    daemon.send(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_station_through_rejects_a_pause_and_a_changeover(tmp_path, line, hear, new_page, stacker, fusion):
    frames = write_series(tmp_path / "frames", 1)
    keys = {"source": frames, "model": stacker, "recipes": {"new": fusion}, "max_reject_rate": 0.02, "deadline_ms": 900}
    daemon = line(keys, shifts=["00:00"])
    page, overview = new_page(), new_page()
    overview.goto(daemon.url)
    page.goto(f"{daemon.url}/#/station?name=cap")
    last_part, last_reject = (page.get_by_role("region", name=name) for name in ("Last part", "Last reject"))

    def feed(name, picture):
        count = len(hear.on("cap/verdict"))
        write_picture(frames / f"{name}.png", picture)
        hear.wait("cap/verdict", count + 1)

    hear.wait("cap/verdict")
    for name, defect in (("a", "chip"), (LONG_ID, "stain"), ("b", None)):
        feed(name, cap(2, defect))
    expect(overview.locator(".card")).to_contain_text(re.compile("PASSb.*FAIL <b>lot.*, and 1 more"))
    expect(last_part).to_contain_text("✔ PASS")
    expect(last_reject).to_contain_text(f"✖ FAIL{LONG_ID} · stain")
    expect(page.get_by_role("region", name="Recent rejects").get_by_role("listitem")).to_have_count(2)
    expect(last_part.locator(".banner")).to_contain_text("WAITINGNo part for")
    expect(overview.locator(".banner")).to_contain_text("WAITING")
    expect(last_reject).to_contain_text("✖ FAIL")

    write_series(frames, 3, "stain", first=10)
    expect(page.get_by_role("main")).to_contain_text("5 of the last 7 parts failed")
    write_series(frames, 2, "stain", first=20)
    expect(page.get_by_role("main")).to_contain_text("7 of the last 9 parts failed")
    shift = page.get_by_role("region", name="This shift")
    expect(shift).to_contain_text("Parts9Yield22.2%Passed2Failed7")
    expect(shift.get_by_role("row")).to_have_text(["stain6", "chip1"])

    hear.send("cap/command", {"id": "1", "recipe": "new"})
    hear.wait("cap/reply")
    feed("c", cap(4))
    expect(page.get_by_role("main")).to_contain_text("RecipenewModelcaps@")
    for span in ("12 hours", "200 parts"):
        with page.expect_response("**/charts?*"):
            page.get_by_role("button", name=span).click()
        chart = page.get_by_role("img", name="Scores")
        expect(chart).to_contain_text("changed to new")
        assert len({limit.get_attribute("y1") for limit in chart.locator(".limit").all()}) == 2
    check_screen(page, tmp_path / "station")

    last_reject.get_by_role("link", name="Review this part").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("✖ FAIL 21 not marked")
    page.go_back()
    daemon.keys["evidence"] = {"enabled": False}
    daemon.save()
    daemon.reload()
    expect(last_reject).to_contain_text("Rejects are not kept")
