"""Which files in a folder are pictures, and where a picture's geometry is."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from edged.errors import BadInput
from edged.files import exists

MAX_NESTING = 32
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pnm", ".pbm", ".pgm", ".ppm")
# Formats that are not promised. Such a file is tried, and named if it fails, so that no part goes unmentioned.
OTHER_PICTURE_SUFFIXES = (
    *(".gif", ".heic", ".heif", ".avif", ".jp2", ".j2k", ".j2c", ".jpx", ".jxl", ".jxr", ".dib", ".tga", ".pcx"),
    *(".raw", ".yuv", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".exr", ".hdr", ".pfm", ".dcm", ".psd", ".qoi", ".npy"),
)
OVERLAY_SUFFIX = ".heat.png"
SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}WEBP|P[1-6]\s", re.DOTALL)
SIDECAR_SUFFIXES = (".txt", ".json", ".xml", ".csv", ".yaml", ".log", ".md", ".ini", ".db")
CLUTTER_SUFFIXES = (OVERLAY_SUFFIX, ".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")
GEOMETRY_FOLDERS = ("xyz", "depth", "XYZ", "Depth", "DEPTH")
GEOMETRY_SUFFIXES = (".png", ".tiff", ".tif", ".PNG", ".TIFF", ".TIF")


def is_clutter(name: str) -> bool:
    """Hidden files, our own overlays, and what archivers, NAS boxes and unfinished copies leave about."""
    return name.startswith((".", "@eaDir", "__MACOSX")) or name.lower().endswith(CLUTTER_SUFFIXES)


def subfolders(folder: Path) -> dict[str, Path]:
    return {entry.name: Path(entry) for entry in _entries(folder) if entry.is_dir()}


def subfolder(folder: Path, name: str) -> Path | None:
    """The subfolder with this name, in any case."""
    return next((path for found, path in subfolders(folder).items() if found.lower() == name), None)


def find_pictures(folder: Path) -> Iterator[Path]:
    """The pictures of parts under `folder`, in name order: no geometry and no masks."""
    return (Path(path) for _, paths in walk(folder) for path in paths)


def walk(
    folder: Path, without: tuple[Path, ...] = (), skip: Callable[[str], bool] | None = None, _depth: int = 0
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its pictures, as plain strings because a watched folder may hold very many.

    `without` are resolved folders to leave out. `skip` is asked of each path first, and saves all further work on it.
    """
    if _depth > MAX_NESTING:
        raise BadInput(f"{folder}: folders are nested over the limit of {MAX_NESTING} levels")
    if (real := folder.resolve()) in without:
        return
    entries = _entries(folder, skip)
    yield folder, [entry.path for entry in entries if not entry.is_dir() and is_picture(entry.path)]
    children = [entry for entry in entries if entry.is_dir()]
    paired = any(child.name.lower() == "rgb" for child in children)
    for child in children:
        if child.name.lower() not in (("ground_truth", "xyz", "depth", "gt") if paired else ("ground_truth",)):
            yield from walk(Path(child), (*without, real), skip, _depth + 1)  # a link may lead back up


def geometry_folders_beside(folder: Path) -> list[Path]:
    own = Path(os.path.abspath(folder))  # noqa: PTH100 (a link named rgb must keep its name)
    return [own.parent / name for name in GEOMETRY_FOLDERS] if own.name.lower() == "rgb" else []


def find_geometry(picture: Path, folder: Path | None = None) -> Path | None:
    """`…/rgb/NAME.*` has its geometry in `…/xyz/NAME.tiff` or `…/depth/NAME.png`, or else in `folder`."""
    folders = [folder] if folder else filter(Path.is_dir, geometry_folders_beside(picture.parent))
    candidates = (one / (_stem(picture.name) + suffix) for one in folders for suffix in GEOMETRY_SUFFIXES)
    return next(filter(_may_exist, candidates), None)


def _may_exist(path: Path) -> bool:
    try:
        return exists(path)
    except PermissionError:
        return True  # reading it will name the cause
    except OSError:
        return False


def namesakes(picture: Path) -> Iterator[Path]:
    """This path, and then those that differ from it only in their picture suffix."""
    suffixes = (*PICTURE_SUFFIXES, *map(str.upper, PICTURE_SUFFIXES))
    return chain([picture], (picture.with_name(_stem(picture.name) + suffix) for suffix in suffixes))


def find_namesake(picture: Path) -> Path | None:
    return next(filter(os.path.isfile, namesakes(picture)), None)


def is_picture(path: str) -> bool:
    """True by content, or by name so that a damaged picture is reported and not passed over."""
    name = path.rpartition("/")[2]
    if is_clutter(name) or name.lower().endswith(SIDECAR_SUFFIXES):
        return False
    if name.lower().endswith(PICTURE_SUFFIXES + OTHER_PICTURE_SUFFIXES):
        return True
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as content:
            return SIGNATURE.match(content.read(12)) is not None
    except OSError:
        return False


def part_name(path: str) -> str:
    """A file's name without its picture suffix, as valid text. Two names never give the same one by accident."""
    return os.fsencode(_stem(path.rpartition("/")[2])).decode(errors="backslashreplace")


def _stem(name: str) -> str:
    """The end of `10-11-12.346` is no suffix."""
    return name.rpartition(".")[0] if name.lower().endswith(PICTURE_SUFFIXES + OTHER_PICTURE_SUFFIXES) else name


def _entries(folder: Path, skip: Callable[[str], bool] | None = None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not (skip and skip(entry.path)) and not is_clutter(entry.name)]
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None
    return sorted(entries, key=lambda entry: entry.name)
