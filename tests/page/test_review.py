"""The review queue in Chromium, against a real daemon."""

import json
import shutil
import time

from playwright.sync_api import expect

from edged.pictures.writing import write_picture
from edged.storage.review_zip import unpack_reviewed
from edged_export.data.layouts import list_pictures
from tests.rig.browser import PANEL, PHONE, centre_of, check_screen
from tests.rig.parts import cap, write_series
from tests.rig.processes import edged, fetch, wait_for

NASTY_ID = "<img src=x onerror=alert(1)> & #1?" + "0123456789" * 6


def records(daemon, query=""):
    return json.loads(fetch(f"{daemon.url}/api/queue?{query}")[1])


def marked_frames(daemon):
    return sorted(path.parent.name for path in daemon.folder.glob("state/reviewed/cap/default/*/*"))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def find(page, part_id):
    page.get_by_label("Part id").fill(part_id)
    press(page, "Find")


def test_every_kept_part_can_be_reached_filtered_and_found(tmp_path, line, page, stacker):
    frames = write_series(tmp_path / "frames", 3)
    write_series(frames, 59, "stain", first=3)
    write_picture(frames / f"{NASTY_ID}.png", cap(0, "chip"))
    daemon = line({"source": frames, "model": stacker})
    wait_for(lambda: records(daemon)["total"] == 61)

    page.goto(f"{daemon.url}/#/review")
    page.get_by_label("Verdict").select_option("All rejects")
    expect(page.locator(".pager").first).to_contain_text("1 to 50 of 60 parts")
    expect(page.locator(".tile img").first).to_be_visible()
    check_screen(page, tmp_path / "queue")
    reached = page.locator(".tile strong").all_inner_texts()
    page.get_by_role("button", name="Older").first.click()
    expect(page.locator(".pager")).to_contain_text("51 to 60 of 60 parts")
    reached += page.locator(".tile strong").all_inner_texts()
    assert sorted(reached) == sorted([NASTY_ID, *map(str, range(3, 62))])

    page.locator(".tile").last.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"FAIL {reached[-1]}")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("This is the last part")
    press(page, "← Previous")
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"FAIL {reached[-2]}")
    page.go_back()
    expect(page.locator(".tile").nth(-2)).to_be_focused()

    page.get_by_label("Kind").select_option("chip")
    expect(page.locator(".tile strong")).to_have_text([NASTY_ID])
    write_series(frames, 1, "chip", first=70)
    expect(page.get_by_role("button", name="1 newer")).to_be_enabled()
    expect(page.locator(".tile strong")).to_have_text([NASTY_ID])
    press(page, "← 1 newer")
    expect(page.locator(".tile strong")).to_have_text(["70", NASTY_ID])
    page.get_by_label("Until").fill("2020-01-01T00:00")
    expect(page.locator(".pager")).to_contain_text("No kept part matches")

    find(page, "1")
    expect(page.get_by_role("main")).to_contain_text("Its picture was not kept. The line keeps one pass in 100.")
    check_screen(page, tmp_path / "search")
    find(page, "71")
    expect(page.get_by_role("main")).to_contain_text("This id is unknown")
    write_series(frames, 1, "chip", first=71)
    wait_for(lambda: records(daemon, "part_id=71")["total"])
    find(page, "71")
    expect(page.get_by_role("heading", level=1)).to_contain_text("FAIL 71")
    find(page, NASTY_ID)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"FAIL {NASTY_ID}")
    expect(page.get_by_role("img", name="A good part")).to_be_visible()
    check_screen(page, tmp_path / "part")
    for query in ("verdict=x", "since=noon", f"before_id={10**30}"):
        assert fetch(f"{daemon.url}/api/queue?{query}")[0] == 400


def test_marks_by_keyboard_are_undone_shared_and_never_lost_unseen(tmp_path, line, new_page, stacker):
    daemon = line({"source": write_series(tmp_path / "frames", 3, "stain"), "model": stacker})
    wait_for(lambda: records(daemon)["total"] == 3)
    page, colleague = new_page(), new_page()
    for one in (page, colleague):
        one.goto(f"{daemon.url}/#/part?id=3")
    heading, good = page.get_by_role("heading", level=1), page.get_by_role("button", name="✔ Good")

    expect(good).to_be_enabled()
    page.keyboard.press("g")
    expect(heading).to_have_text("✖ FAIL 1 not marked")
    expect(colleague.get_by_role("heading", level=1)).to_have_text("✖ FAIL 2 marked good")
    page.get_by_label("New kind").fill("Grat groß")
    press(page, "Mark")
    expect(heading).to_have_text("✖ FAIL 0 not marked")
    expect(page.get_by_role("button", name="✖ Grat groß")).to_be_visible()
    assert marked_frames(daemon) == ["Grat groß", "good"]
    assert [records(daemon, query)["total"] for query in ("mark=none", "mark=good", "kind=Grat+gro%C3%9F")] == [1, 1, 1]
    page.get_by_role("button", name="Undo").dblclick(delay=100)
    expect(heading).to_have_text("✖ FAIL 1 not marked")
    expect(good).to_be_enabled()
    assert marked_frames(daemon) == ["good"]
    page.keyboard.press("u")
    expect(heading).to_have_text("✖ FAIL 2 not marked")
    expect(colleague.get_by_role("heading", level=1)).to_have_text("✖ FAIL 2 not marked")
    assert marked_frames(daemon) == []

    for kind in ("../up", "OK", "good 2", ".hidden", "x" * 300, " "):
        assert fetch(f"{daemon.url}/api/records/3/label", {"label": "defective", "kind": kind})[0] == 409
    assert fetch(f"{daemon.url}/api/records/3/label", {"label": "good", "seq": 1})[0] == 404

    shutil.rmtree(reviewed := tmp_path / "state/reviewed")
    reviewed.touch()
    press(page, "✖ stain")
    expect(page.get_by_role("alert")).to_contain_text("1 mark NOT saved. Part 2 was to be marked defective: stain.")
    expect(heading).to_have_text("✖ FAIL 2 not marked")
    page.goto(daemon.url)
    page.reload()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    check_screen(page, tmp_path / "unsaved")
    reviewed.unlink()
    press(page, "Save again")
    expect(page.get_by_role("alert")).to_be_hidden()
    wait_for(lambda: marked_frames(daemon) == ["stain"])

    page.goto(f"{daemon.url}/#/part?id=1")
    fetch(f"{daemon.url}/api/records/3/label", {"label": "defective", "kind": "chip"})
    press(page, "Undo")
    expect(page.get_by_role("alert")).to_contain_text("Someone else has changed this part's mark")
    press(page, "Give up this mark")
    fetch(f"{daemon.url}/api/records/3/label", {"label": "defective", "kind": "Stain"})

    page.route("**/label", lambda route: (route.fetch(), route.abort()), times=1)  # saved, but the answer is lost
    good.click()
    expect(page.get_by_role("alert")).to_contain_text("NOT saved")
    assert marked_frames(daemon) == ["good", "stain"]
    press(page, "Give up this mark")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert marked_frames(daemon) == ["stain"]

    page.get_by_role("link", name="Queue").click()
    press(page, "Download marked frames")
    with page.expect_download() as downloading:
        press(page, "cap/default: 1 frame")
    downloading.value.save_as(marked := tmp_path / downloading.value.suggested_filename)
    assert [picture.kind for picture in list_pictures(unpack_reviewed(marked, tmp_path / "unpacked"))] == ["stain"]
    assert "name the product's own pictures" in edged("train", marked, "-o", tmp_path / "new.edged", status=2).stderr


def test_a_double_tap_marks_nothing_and_a_slow_large_frame_moves_no_button(tmp_path, line, new_page, stacker):
    daemon = line({"source": write_series(tmp_path / "frames", 4, "stain", side=1920), "model": stacker})
    wait_for(lambda: records(daemon)["total"] == 4)
    phone = new_page(PHONE, has_touch=True)
    phone.goto(f"{daemon.url}/#/review")

    def double_tap(x, y):
        for _ in range(2):
            phone.touchscreen.tap(x, y)
            time.sleep(0.25)

    def places():
        return [phone.get_by_role("button", name=name).bounding_box() for name in ("✔ Good", "Next", "Zoom in")]

    held = []
    phone.route("**/picture?*full*", lambda route: held.append(route))
    tile = phone.locator(".tile").nth(2).bounding_box()
    phone.locator(".tile").nth(2).tap()
    wait_for(lambda: phone.wait_for_timeout(20) or held)
    good = phone.get_by_role("button", name="✔ Good")
    expect(good).to_be_disabled()
    before = places()
    held[0].continue_()
    phone.unroute("**/picture?*full*")
    expect(good).to_be_enabled()
    assert places() == before

    x, y = centre_of(good)
    assert tile["y"] < y < tile["y"] + tile["height"], "the second tap is to land on a mark"
    phone.go_back()
    expect(phone.locator(".tile")).to_have_count(4)
    double_tap(x, y)
    expect(good).to_be_enabled()
    assert marked_frames(daemon) == []
    double_tap(x, y)
    expect(phone.get_by_role("heading", level=1)).to_have_text("✖ FAIL 0 not marked")
    expect(good).to_be_enabled()
    assert marked_frames(daemon) == ["good"]

    phone.set_viewport_size(PANEL)
    frame = phone.get_by_role("img", name="This part")

    def shown():
        phone.wait_for_timeout(50)
        return [float(value) for value in frame.get_attribute("viewBox").split()]

    assert shown() == [0, 0, 1920, 1920]
    press(phone, "Defect")
    left, top, width, height = shown()
    region = records(daemon)["records"][-1]["regions"][0]
    assert width < 1920 and left <= region["x"] < left + width and top <= region["y"] < top + height
    phone.mouse.move(*centre_of(frame))
    phone.mouse.wheel(0, -100)
    left, _, nearer, _ = shown()
    assert nearer < width
    phone.mouse.down()
    phone.mouse.move(centre_of(frame)[0] - 40, centre_of(frame)[1])
    phone.mouse.up()
    assert shown()[0] > left
    expect(frame.locator(".heat")).to_have_count(1)
    phone.screenshot(path=tmp_path / "zoomed.png")
    phone.keyboard.press("h")
    expect(frame.locator(".heat")).to_have_count(0)
