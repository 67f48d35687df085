"""Generated pictures in the layouts that tests need."""

import numpy as np

from edged.pictures.frame import Frame
from edged.pictures.writing import write_frame, write_picture
from edged_export.demo.parts import make_cap

SIDE = 192
BLUE = (190, 110, 40)


def cap(seed, defect=None, **options):
    return make_cap(np.random.default_rng([7, seed]), defect, **{"side": SIDE, **options}).pixels


def write_series(folder, count, defect=None, first=0, **options):
    """0.png, 1.png, …, which no model has been trained on."""
    for number in range(first, first + count):
        write_picture(folder / f"{number}.png", cap(number, defect, **options))
    return folder


def scanned_cap(seed, defect=None, holes=0.1):
    """Colour and 16-bit depth, on a tilted belt, with holes. Also returns the defect's mask."""
    rng = np.random.default_rng([8, seed])
    made = make_cap(rng, defect, SIDE)
    rows, columns = np.mgrid[:SIDE, :SIDE]
    depth = 30_000 + 4 * rows - 2 * columns - 40 * made.height + rng.normal(0, 2, made.height.shape)
    return Frame(made.pixels, (depth * (rng.random(depth.shape) >= holes)).astype(np.uint16)), made.mask


def write_scans(folder, seeds, defect=None):
    for seed in seeds:
        frame, mask = scanned_cap(seed, defect)
        write_frame(folder, f"{seed:03}", frame)
        if defect:
            write_picture(folder / "gt" / f"{seed:03}.png", mask)
    return folder


def with_blemish(pixels, shape, length, centre, turn=0.0):
    """A `scratch` or a `spot` of this many pixels: dark on a bright place, and bright on a dark one."""
    rows, columns = np.indices(pixels.shape[:2], np.float32)
    offsets = (columns - centre[0] + 1j * (rows - centre[1])) * np.exp(-1j * turn)
    if shape == "spot":
        inside = length / 2 - np.abs(offsets)
    else:
        inside = np.minimum(length / 2 - np.abs(offsets.real), 1.5 - np.abs(offsets.imag))
    cover = np.clip(inside + 0.5, 0, 1).reshape(*inside.shape, *[1] * (pixels.ndim - 2))
    level = 20 if np.median(pixels[inside > 0]) > 110 else 235
    return (pixels + 0.8 * cover * (level - pixels.astype(np.float32))).round().astype(np.uint8)
