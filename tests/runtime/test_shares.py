"""The share of a further view goes away, leaves an empty folder, and comes back."""

import contextlib
from pathlib import Path

import pytest

from edged.config.schema import StationConfig, ViewConfig
from edged.config.source import Source
from edged.pictures.writing import write_picture
from edged.sources import scanner
from edged.sources.folder import WatchedFolder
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


def listings_of(running):
    """Makes a scanner list without rest. Gives a function that waits for a whole further listing."""
    done, scan = [], running._scan
    running._scan = lambda: done.append(scan())
    running._has_rested = lambda **_: True

    def listed_again():
        before = len(done)
        wait_for(lambda: len(done) >= before + 2)

    return listed_again


@contextlib.contextmanager
def unmounted(folder):
    """The bare mount point has some clutter of its own."""
    away = folder.rename(folder.with_name("away"))
    (folder / "rgb").mkdir(parents=True)
    (folder / ".keep").touch()
    yield
    folder.rename(folder.with_name("mount point"))
    away.rename(folder)


def test_its_used_files_cannot_serve_another_part(folders):
    top, side = folders
    used = [f"{side}/rgb/old.png", f"{side}/depth/old.png"]
    pictures, companions = JudgedFiles(print), JudgedFiles(print)
    pictures.add(f"{top}/old.png", Version(0, content_of(f"{top}/old.png")))
    for name in used:
        write_picture(Path(name), cap(1))
        companions.add(name, Version(0, content_of(name)))
    views = {"side": ViewConfig.model_construct(source=Source("folder", f"{side}/rgb"))}
    config = StationConfig.model_construct(source=Source("folder", str(top)), views=views)
    with contextlib.closing(WatchedFolder(config, pictures, companions)) as folder:
        assert folder.upcoming() is None
        listed_again = listings_of(folder._scanner)
        with unmounted(side):
            listed_again()
        assert not any(map(companions.is_new, used))

        for name in used:
            Path(name).unlink()
        listed_again()
        assert len(companions) == 0, "files that were really removed are forgotten"


@pytest.mark.parametrize("away_at_start", [False, True])
def test_its_old_pictures_are_not_taken_for_missed_parts(folders, request, away_at_start):
    top, side = folders
    (top / "old.png").unlink()
    missed = MissedParts(side, top, (), used=(), unpaired=(), wait=0)
    request.addfinalizer(missed.stop)
    with unmounted(side) if away_at_start else contextlib.nullcontext():
        missed.start()
    listed_again = listings_of(missed)
    with contextlib.nullcontext() if away_at_start else unmounted(side):
        listed_again()
    write_picture(side / "unseen by the main camera.png", cap(1))
    assert wait_for(missed.take) == f"{top}/unseen by the main camera.png"
    listed_again()
    assert missed.take() is None
