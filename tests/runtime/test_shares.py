"""The share of a further view goes away, leaves an empty folder, and comes back."""

import contextlib

import pytest

from edged.pictures.writing import write_picture
from edged.sources import scanner
from edged.sources.folder_scanner import FolderScanner
from edged.sources.judged_files import JudgedFiles, Version, content_of
from edged.sources.missed_parts import MissedParts
from tests.rig.parts import cap
from tests.rig.processes import wait_for


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "POLL_S", 0.005)
    for name in ("top", "side"):
        write_picture(tmp_path / name / "old.png", cap(0))
    return tmp_path / "top", tmp_path / "side"


@contextlib.contextmanager
def running(listing):
    """Gives a function that waits for a whole further listing."""
    done, list_once = [], listing._list
    listing._list = lambda: done.append(list_once())
    listing._has_rested = lambda *_: True

    def listed_again():
        before = len(done)
        wait_for(lambda: len(done) >= before + 2)

    listing.start()
    try:
        yield listed_again
    finally:
        listing.stop()


@contextlib.contextmanager
def unmounted(folder):
    away = folder.rename(folder.with_name("away"))
    folder.mkdir()
    yield
    away.replace(folder)


def test_its_used_pictures_cannot_serve_another_part(folders):
    top, side = folders
    pictures, companions = JudgedFiles(print), JudgedFiles(print)
    for judged, name in ((pictures, f"{top}/old.png"), (companions, f"{side}/old.png")):
        judged.add(name, Version(0, content_of(name)))
    with running(FolderScanner(top, (), pictures, companions, [side], [])) as listed_again:
        with unmounted(side):
            listed_again()
        assert not companions.is_new(f"{side}/old.png")

        (side / "old.png").unlink()
        listed_again()
        assert len(companions) == 0, "a file that was really removed is forgotten"


def test_its_old_pictures_are_not_taken_for_missed_parts(folders):
    top, side = folders
    (top / "old.png").unlink()
    with running(missed := MissedParts(side, top, (), used=(), unpaired=(), wait=0)) as listed_again:
        with unmounted(side):
            listed_again()
        write_picture(side / "unseen by the main camera.png", cap(1))
        assert wait_for(missed.take) == f"{top}/unseen by the main camera.png"
        listed_again()
        assert missed.take() is None
