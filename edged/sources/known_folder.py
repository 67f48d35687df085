"""Tells a folder whose files were removed from the empty folder that is left when a share is not mounted."""

import os
from pathlib import Path

from edged.errors import BadInput


class KnownFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_with_files: os.stat_result | None = None

    def status(self) -> os.stat_result:
        try:
            return self.path.stat()
        except OSError as error:
            raise BadInput(f"{self.path}: {error.strerror}") from None

    def note_files(self, status: os.stat_result) -> None:
        """The folder held files after it had this `status`."""
        self._last_with_files = status

    def is_same(self) -> bool:
        """Is it the folder that last held files? Raises BadInput if the path leads nowhere."""
        return self._last_with_files is not None and os.path.samestat(self._last_with_files, self.status())

    def require_same_disk(self) -> None:
        moved = self._last_with_files and self._last_with_files.st_dev != self.status().st_dev
        if moved and not any(self.path.iterdir()):
            raise BadInput(f"{self.path} is empty and on another disk than before: is its share mounted?")
