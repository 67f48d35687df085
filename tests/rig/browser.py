import contextlib
import shutil

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

PANEL, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
GLOVE_PIXELS = 48
SMALL_CONTROLS = """(least) => [...document.querySelectorAll("button, .button, input, select")]
    .filter((one) => one.checkVisibility() && Math.min(one.offsetWidth, one.offsetHeight) < least)
    .map((one) => one.outerHTML)"""


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def check_screen(page, name):
    """On a phone and a panel, it fits the width and suits a glove. It satisfies axe-core. Leaves a picture of each."""
    for device, size in {"phone": PHONE, "panel": PANEL}.items():
        page.set_viewport_size(size)
        page.screenshot(path=f"{name}-{device}.png")
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
        assert page.evaluate(SMALL_CONTROLS, GLOVE_PIXELS) == []
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
