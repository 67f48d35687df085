"""The report in real Chromium, and the sentence that compares two models."""

import json
import shlex
import shutil
from types import SimpleNamespace

import cv2
import pytest
from playwright.sync_api import expect

from edged.pictures.writing import write_picture
from edged_export.evaluation.comparison import compare
from edged_export.evaluation.rows import Row
from tests.rig.parts import cap, write_series
from tests.rig.processes import edged

KIND = "<img src=x onerror=alert(1)> faint"


def test_the_slider_shows_what_its_command_gives(tmp_path, page, fusion, stacker):
    write_series(tmp_path / "data/good", 12, first=900)
    write_picture(tmp_path / "data/good/stained.png", cap(950, "stain"))
    for seed, strength in enumerate((0.01, 0.03, 0.06, 0.1, 0.2, 0.5, 1)):
        faint = cv2.addWeighted(cap(seed, "scratch"), strength, cap(seed), 1 - strength, 0)
        write_picture(tmp_path / f"data/{KIND}/{seed}.png", faint)
    model = shutil.copy(fusion, tmp_path / "it's a model.edged")
    arguments = tmp_path / "data", "--json", "--report", tmp_path / "report.html", "--against", stacker
    figures = json.loads(edged("evaluate", model, *arguments).stdout)

    def check_page(figures):
        rejected, passed = round(13 * figures["false_reject_rate"]), round(7 * figures["miss_rate"])
        expect(page.locator("#scrapped")).to_contain_text(f"It rejected {rejected} of the 13 good parts")
        expect(page.locator("#missed")).to_contain_text(f"It passed {passed} of the 7 defects")
        expect(page.locator("#missed")).to_contain_text(f"and {figures['miss_interval'][1]:.1%}")
        expect(page.locator("#kinds")).to_contain_text(f"{KIND}{7 - passed} of 7")
        expect(page.locator("#mistakes figure:visible")).to_have_count(rejected + passed)

    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((tmp_path / "report.html").as_uri())
    check_page(figures)
    assert 0 < figures["miss_rate"] < 1 and figures["false_reject_rate"] > 0
    expect(page.locator("#conclusion")).to_have_text(figures["conclusion"])
    expect(page.locator("#missed")).to_be_in_viewport()
    assert page.locator("#mistakes img:visible").first.bounding_box()["width"] > 300

    page.get_by_role("slider").press("Home")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    _, *command = shlex.split(page.locator("#command").inner_text())
    edged(*command)
    moved = json.loads(edged("evaluate", command[-1], tmp_path / "data", "--json").stdout)
    assert moved["false_reject_rate"] > figures["false_reject_rate"]
    check_page(moved)
    page.get_by_role("button", name="Back to the model's threshold").click()
    check_page(figures)


def test_what_was_not_measured_is_said_to_be_so(tmp_path, page, blue_fusion, blue_caps):
    """Training took all the good parts of this small folder, and taught all its defects."""
    edged("evaluate", blue_fusion, blue_caps, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#scrapped")).to_contain_text("This is an estimate from the 40 parts that set the threshold")
    expect(page.locator("body")).to_contain_text("0 good and 6 defective parts, from cross-validation in training")
    edged("evaluate", blue_fusion, blue_caps / "good", "--report", tmp_path / "report.html")
    page.reload()
    expect(page.locator("#missed")).to_contain_text("How many defects will be missed is unknown")


@pytest.mark.parametrize(
    ("misses", "rejects", "judgement"),
    [
        ((9, 1), (1, 1), "is better: it misses 1 of 20 defects where the old one misses 9, and it rejects 1 of 20"),
        ((9, 1), (0, 1), "is better"),
        ((1, 9), (0, 0), "is worse"),
        ((3, 1), (0, 0), "seems better, though with so few parts that may be chance"),
        ((9, 1), (0, 8), "trades one kind of mistake for the other"),
        ((2, 2), (1, 1), "is as good as the old one"),
    ],
)
def test_one_sentence_says_whether_the_new_model_is_better(misses, rejects, judgement):
    def rows(missed, rejected):
        good, bad = (SimpleNamespace(defective=one, picture=SimpleNamespace(path="", kind="")) for one in (False, True))
        defects = [Row(bad, "pass" if number < missed else "fail", 0) for number in range(20)]
        return defects + [Row(good, "fail" if number < rejected else "pass", 0) for number in range(20)]

    assert compare(*map(rows, misses, rejects, strict=True))["conclusion"].startswith(f"The new model {judgement}")
