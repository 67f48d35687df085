"""One product's reviewed frames as a zip file, to carry them from the line to the training PC."""

import contextlib
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from edged.errors import BadInput, naming
from edged.pictures.finding import find_pictures, is_clutter
from edged.storage.review import REVIEW_MARKER

MAX_FILES, MAX_UNPACKED_BYTES = 200_000, 100_000_000_000


def count_reviewed(root: Path) -> dict[str, int]:
    """The number of frames in each folder that has any, by `STATION/RECIPE`."""
    folders = sorted(marker.parent for marker in root.glob(f"*/*/{REVIEW_MARKER}"))
    counts = {str(folder.relative_to(root)): sum(1 for _ in find_pictures(folder)) for folder in folders}
    return {name: count for name, count in counts.items() if count}


class _Unsent(io.RawIOBase):
    """Holds what has been written until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def zip_in_pieces(folder: Path) -> Iterator[bytes]:
    """It needs no room on disk, and memory for one picture."""
    unsent = _Unsent()
    with zipfile.ZipFile(unsent, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not is_clutter(path.name):
                with contextlib.suppress(FileNotFoundError):  # its mark has just been taken back
                    archive.write(path, path.relative_to(folder))
                yield unsent.take()
    yield unsent.take()


def unpack_reviewed(file: Path, into: Path) -> Path:
    """Returns the folder of reviewed frames. The zip may have been packed again, with a folder around them."""
    with naming(file):
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if len(members) > MAX_FILES or sum(one.file_size for one in members) > MAX_UNPACKED_BYTES:
                    raise BadInput(f"the limit is {MAX_FILES:,} files and {MAX_UNPACKED_BYTES:,} bytes")
                if sum(PurePosixPath(one.filename).name == REVIEW_MARKER for one in members) != 1:
                    raise BadInput("this is not a zip of one product's marked frames: unpack it, and name its folder")
                archive.extractall(into)
        except BadInput:
            raise
        except Exception as error:  # zipfile passes on the errors of each decompressor and of the names' decoding
            raise BadInput(f"cannot unpack it ({error}); download it again") from None
    return next(into.rglob(REVIEW_MARKER)).parent
