"""Models are trained once a run, through the command line, on generated parts."""

import contextlib
import fcntl
import re
import subprocess
from functools import partial
from pathlib import Path

import hypothesis
import pytest
from playwright.sync_api import expect

from edged_export.demo.parts import write_caps
from tests.rig.browser import PANEL, chromium
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.parts import BLUE, SIDE, write_scans, write_series
from tests.rig.processes import Daemon, edged

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis.settings.register_profile("long", deadline=None, max_examples=20_000, database=None)
hypothesis.settings.load_profile("quick")
expect.set_options(timeout=15_000)

LOCAL = re.compile(r"(blob:)?http://127\.0\.0\.1|file:")
# These tests work to deadlines and need little processor time, so they come when the trainings are over.
LAST = ("line", "page", "runtime")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name in LAST)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives the path of a name, once `make` has filled it. The test processes share what is made."""
    own = tmp_path_factory.getbasetemp()
    work = own if worker_id == "master" else own.parent

    def path_of(name, make):
        with (work / f"{name}.lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done := work / f"{name}.done").exists():
                make(work / name)
                done.touch()
        return work / name

    return path_of


@pytest.fixture(scope="session")
def caps(made_once):
    return made_once("caps", partial(write_caps, seed=0, good=80, each_defect=8, side=SIDE))


@pytest.fixture(scope="session")
def blue_caps(made_once):
    return made_once("blue", partial(write_caps, seed=1, good=40, each_defect=2, side=SIDE, colour=BLUE))


@pytest.fixture(scope="session")
def scans(made_once):
    """An MVTec 3D-AD category."""

    def write(folder):
        write_scans(folder / "train/good", range(50))
        write_scans(folder / "test/good", range(100, 110))
        write_scans(folder / "test/dent", range(200, 206), "dent")
        write_scans(folder / "test/stain", range(300, 306), "stain")

    return made_once("scans", write)


@pytest.fixture(scope="session")
def stacker(made_once, caps):
    return made_once("stacker.edged", lambda path: edged("train", caps, "-o", path, "--method", "stacker"))


@pytest.fixture(scope="session")
def fusion_models(made_once, caps, blue_caps):
    return made_once("models", lambda path: edged("train", caps, blue_caps, "-o", path, "--size", 128, afresh=True))


@pytest.fixture(scope="session")
def fusion(fusion_models):
    return fusion_models / "caps.edged"


@pytest.fixture(scope="session")
def blue_fusion(fusion_models):
    return fusion_models / "blue.edged"


@pytest.fixture(scope="session")
def fusion_3d(made_once, scans):
    return made_once("scans.edged", lambda path: edged("train", scans, "-o", path, "--size", SIDE))


@pytest.fixture(scope="session")
def good_frames(made_once):
    return made_once("good-frames", lambda folder: write_series(folder, 8))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the research data sets are not beside the checkout")
    return folder


@pytest.fixture
def isolated():
    """Put this before a command, to run it in a network namespace of its own."""
    prefix = ["unshare", "--user", "--map-root-user", "--net"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a network namespace")
    return prefix


@pytest.fixture
def new_page():
    """In Chromium, each like another person's. A script error, a dialog or a request to elsewhere fails the test."""
    with chromium() as browser:
        errors = []

        def open_page(size=PANEL, **options):
            page = browser.new_page(viewport=size, **options)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("dialog", lambda dialog: errors.append(dialog))
            page.on("request", lambda request: LOCAL.match(request.url) or errors.append(request.url))
            return page

        yield open_page
        assert not errors


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path).start() as running:
        yield running


@pytest.fixture
def hear(broker):
    with Subscriber(broker.port) as subscriber:
        yield subscriber


@pytest.fixture
def line(tmp_path, broker, hear):
    """Starts a daemon. Keyword arguments are top-level keys; `station` holds the keys of the station `cap`."""
    with contextlib.ExitStack() as stack:
        daemons = []

        def start(station=None, stations=None, **keys):
            daemons.append(stack.enter_context(Daemon(tmp_path, broker.port, stations or {"cap": station}, **keys)))
            return daemons[-1].start()

        yield start
        for daemon in daemons:
            assert "Traceback" not in daemon.log, daemon.log
