"""What a `source = "…"` setting names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["folder", "video", "device", "stream", "gstreamer", "aravis"]

# Up to the last @, because people leave an @ or a / in a password unescaped.
URL_SECRET = re.compile(r"(?<=://)\S+(?=@)")
NAMED_SECRET = re.compile(
    r"""((?:pass(?:word|wd|phrase)?|pwd?|token|secret|auth)\s*=\s*)("[^"]*"|'[^']*'|[^\s&]+)""", re.I
)


@dataclass(frozen=True, repr=False)
class Source:
    kind: Kind
    address: str

    @property
    def is_live(self) -> bool:
        return self.kind not in ("folder", "video")

    def __repr__(self) -> str:
        return self.redact(f"{self.kind} {self.address}")

    def redact(self, text: str) -> str:
        """`text` without this source's passwords, wherever a library has quoted them."""
        for credentials in URL_SECRET.findall(self.address):
            text = text.replace(credentials, "***")
        return NAMED_SECRET.sub(r"\1***", URL_SECRET.sub("***", text))


def parse_source(text: str, base: Path) -> Source:
    """Raises ValueError, with the fix. Relative paths start at `base`."""
    text = text.strip()
    if not text or "\0" in text:
        raise ValueError("give a folder, a video file, a device, rtsp://…, gst:PIPELINE or aravis:NAME")
    if text.startswith("gst:"):
        return Source("gstreamer", text.removeprefix("gst:").strip())
    if text.startswith("aravis:"):
        return Source("aravis", text.removeprefix("aravis:").strip())
    if text.isdecimal():
        return Source("device", f"/dev/video{int(text)}")
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Source("device", text)
    if re.match(r"(rtsps?|https?)://", text, re.I):
        return Source("stream", text)
    if "://" in text:
        raise ValueError("an address must start with rtsp://, rtsps://, http:// or https://; use gst: for others")
    path = existing_path(text, base)
    return Source("folder" if path.is_dir() else "video", str(path))


def local_path(text: str | Path, base: Path) -> Path:
    """A path typed on Windows has backslashes."""
    typed = os.path.expanduser(str(text).replace("\\", "/"))  # noqa: PTH111 (Path's raises for an unknown user)
    if "\0" in typed:
        raise ValueError("a path cannot hold a NUL character")
    return Path(os.path.abspath(base / typed))  # noqa: PTH100 (one spelling for each place, with links left alone)


def existing_path(text: str | Path, base: Path) -> Path:
    path = local_path(text, base)
    try:
        path.stat()
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}. Relative paths start at {base}") from None
    return path
