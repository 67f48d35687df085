"""One grey picture in the forms that cameras, libraries and people save it, and files that are no picture."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image

from edged.pictures.writing import encode


def _pillow(pixels, kind, mode=None, **options):
    file, picture = io.BytesIO(), Image.fromarray(pixels)
    (picture.convert(mode) if mode else picture).save(file, kind, **options)
    return file.getvalue()


def _tiff(pixels, photometric="minisblack", **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, photometric=photometric, **options)
    return file.getvalue()


def _deep(grey):
    return grey.astype(np.uint16) * 257


def _see_through(*channels):
    return np.dstack([*channels, channels[0][::-1] // 2])


def _turned(grey):
    exif = Image.Exif()
    exif[0x0112] = 6
    return _pillow(np.rot90(grey), "PNG", exif=exif)


FORMS = {
    "rgb.png": lambda grey: _pillow(grey, "PNG", "RGB"),
    "rgba.PNG": lambda grey: _pillow(_see_through(grey, grey, grey), "PNG"),
    "grey and alpha.png": lambda grey: _pillow(_see_through(grey), "PNG"),
    "palette.png": lambda grey: _pillow(grey, "PNG", "P"),
    "turned.png": _turned,
    "Größe 图.BMP": lambda grey: _pillow(grey, "BMP"),
    "misnamed.JPG": lambda grey: _pillow(grey, "TIFF"),
    "no suffix": lambda grey: _pillow(grey, "PPM"),
    "lossless.webp": lambda grey: _pillow(grey, "WEBP", lossless=True),
    "palette.gif": lambda grey: _pillow(grey, "GIF"),
    "rgba.tif": lambda grey: _pillow(_see_through(grey, grey, grey), "TIFF", compression="tiff_lzw"),
    "planar.tiff": lambda grey: _tiff(np.stack([grey] * 3), "rgb", planarconfig="separate"),
}
DEEP_FORMS = {
    "16.png": lambda grey: encode(_deep(grey), ".png"),
    "16.tif": lambda grey: encode(_deep(grey), ".tif"),
    "16 big-endian.tif": lambda grey: _tiff(_deep(grey), byteorder=">"),
    "16 planar.tif": lambda grey: _tiff(np.stack([_deep(grey)] * 3), "rgb", planarconfig="separate"),
    "16 inverted.tif": lambda grey: _tiff(~_deep(grey), "miniswhite"),
    "16 turned.tif": lambda grey: _tiff(np.rot90(~_deep(grey)), "miniswhite", extratags=[(0x0112, 3, 1, 6)]),
    "16 and alpha.tif": lambda grey: _tiff(_see_through(_deep(grey)), extrasamples=["unassalpha"]),
}


def claiming(width, height, suffix=".png"):
    """A small file whose header claims this size."""
    data = encode(np.zeros((7, 9, 3), np.uint8), suffix)
    match suffix:
        case ".png":
            header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
            return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
        case ".bmp":
            return data[:18] + struct.pack("<ii", width, height) + data[26:]
        case ".jpg":
            at = data.index(b"\xff\xc0") + 5
            return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]
        case ".ppm":
            return data.replace(b"9 7", f"{width} {height}".encode(), 1)
    for tag, old, new in ((256, 9, width), (257, 7, height)):
        data = data.replace(struct.pack("<HHIH", tag, 3, 1, old), struct.pack("<HHIH", tag, 3, 1, new))
    return data


def damaged(grey):
    """By name: the bytes, and what the refusal must say."""
    jpeg, planar = encode(grey, ".jpg"), FORMS["planar.tiff"](grey)
    return {
        "half.jpeg": (jpeg[: len(jpeg) // 2], "not a whole"),
        "half planar.tif": (planar[: len(planar) * 3 // 4], "not a whole"),
        "empty.png": (b"", "empty"),
        "text.png": (b"hello", "not a whole"),
        "phone.HEIC": (b"\0\0\0\x18ftypheic" + bytes(99), "not a whole"),
        "vast.png": (claiming(60_000, 60_000), "120,000,000 pixels"),
    }


CLUTTER = {"Thumbs.db": b"x", "._x.jpg": b"\0\5\x16\7", ".DS_Store": b"", "desktop.ini": b"[x]", "a.png.part": b""}
