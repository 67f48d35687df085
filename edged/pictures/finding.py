"""Which files in a folder are pictures, and where a picture's geometry is."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from edged.errors import BadInput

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
# Eyecandies has six pictures of each part; number 5 is lit from all sides.
EYECANDIES_PICTURE = "_image_5.png"
EYECANDIES_OTHERS = re.compile(r"\d+_(image_[0-4]|depth|normals|(\w+_)?mask)\.png")


def _is_clutter(name: str) -> bool:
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


def walk(folder: Path, without: tuple[Path, ...] = (), _depth: int = 0) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its pictures, as plain strings because a watched folder may hold very many.

    `without` are resolved folders to leave out.
    """
    if _depth > MAX_NESTING:
        raise BadInput(f"{folder}: folders are nested over the limit of {MAX_NESTING} levels")
    if (real := folder.resolve()) in without:
        return
    entries = _entries(folder)
    files = [entry for entry in entries if not entry.is_dir()]
    if any(entry.name.endswith(EYECANDIES_PICTURE) for entry in files):
        files = [entry for entry in files if not EYECANDIES_OTHERS.fullmatch(entry.name)]
    yield folder, [entry.path for entry in files if _is_picture(entry)]
    children = [entry for entry in entries if entry.is_dir()]
    paired = any(child.name.lower() == "rgb" for child in children)
    for child in children:
        if child.name.lower() not in (("ground_truth", "xyz", "depth", "gt") if paired else ("ground_truth",)):
            yield from walk(Path(child), (*without, real), _depth + 1)  # a link may lead back up


def find_geometry(picture: Path, folder: Path | None = None) -> Path | None:
    """`…/rgb/NAME.*` has its geometry in `…/xyz/NAME.tiff` or `…/depth/NAME.png`, or else in `folder`."""
    if picture.name.endswith(EYECANDIES_PICTURE):
        depth = picture.with_name(picture.name.removesuffix(EYECANDIES_PICTURE) + "_depth.png")
        return depth if depth.exists() else None
    own = Path(os.path.abspath(picture.parent))  # noqa: PTH100 (a link named rgb must keep its name)
    beside = [own.parent / name for name in GEOMETRY_FOLDERS] if own.name.lower() == "rgb" else []
    folders = [folder] if folder else filter(Path.is_dir, beside)
    candidates = (one / (picture.stem + suffix) for one in folders for suffix in GEOMETRY_SUFFIXES)
    return next(filter(Path.exists, candidates), None)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted((e for e in os.scandir(folder) if not _is_clutter(e.name)), key=lambda e: e.name)
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None


def _is_picture(file: os.DirEntry[str]) -> bool:
    """True by content, or by name so that a damaged picture is reported and not passed over."""
    name = file.name.lower()
    if name.endswith(PICTURE_SUFFIXES) or name.endswith(OTHER_PICTURE_SUFFIXES):
        return True
    try:
        if name.endswith(SIDECAR_SUFFIXES) or not file.is_file():
            return False
        with Path(file).open("rb") as content:
            return SIGNATURE.match(content.read(12)) is not None
    except OSError:
        return False
