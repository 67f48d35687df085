"""Generated circuit boards on a dusty mat, which may land anywhere, and generated scenes and surfaces."""

import cv2
import numpy as np

from edged.model.locating.placement import Pose
from edged.pictures.writing import write_picture

FRAME = 320, 288
MAT = (70, 130, 60)
BOARD = (150, 80, 30)
# Left, top, right and bottom, from the board's middle.
COMPONENTS = {"chip": (-48, -22, -16, 6), "plug": (26, -24, 52, -4), "label": (-8, 12, 48, 28)}
MIDDLE = Pose(160, 144, 0)


def anywhere(seed):
    rng = np.random.default_rng([20, seed])
    return Pose(160 + rng.uniform(-55, 55), 144 + rng.uniform(-45, 45), rng.uniform(-180, 180))


def in_frame(pose, x, y):
    return (pose.matrix() @ [x, y, 1])[:2]


def mat(seed, fixture=False):
    rng = np.random.default_rng([21, seed])
    pixels = np.full((FRAME[1], FRAME[0], 3), MAT, np.float32) * np.linspace(0.92, 1.05, FRAME[0])[:, None]
    for _ in range(rng.integers(4)):
        pixels[rng.integers(FRAME[1]), rng.integers(FRAME[0])] = 200
    for x in (70, 240) * fixture:
        cv2.rectangle(pixels, (x, 90), (x + 10, 200), (190, 190, 190), cv2.FILLED)
    return pixels.astype(np.float32)


def board(seed, pose=MIDDLE, without=None, colour=BOARD, serial=None, on=None, marks=()):
    """`marks` are dark spots, at these places from the board's middle."""
    rng = np.random.default_rng([22, seed])
    face = np.full((72, 128, 3), colour, np.float32) * rng.normal(1, 0.015)
    for name, (left, top, right, bottom) in COMPONENTS.items():
        if name != without:
            shade = {"chip": (25, 25, 25), "plug": (40, 170, 200), "label": (200, 200, 200)}[name]
            cv2.rectangle(face, (left + 64, top + 36), (right + 64, bottom + 36), shade, cv2.FILLED)
            for x in range(left + 67, right + 63, 6) if name == "chip" else ():
                cv2.line(face, (x, top + 32), (x, top + 39), (200, 200, 200), 2)
    face += 25 * cv2.GaussianBlur(rng.normal(size=face.shape[:2]), (0, 0), 2.5)[..., None]  # no two are alike
    face = face.clip(0, 255).astype(np.uint8)
    if serial is not None:
        cv2.putText(face, f"{serial * 7919 % 10000:04}", (62, 61), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1)
    for x, y in marks:
        cv2.circle(face, (x + 64, y + 36), 5, (10, 10, 10), cv2.FILLED)
    placed = (pose.matrix() @ Pose(-63.5, -35.5, 0).matrix())[:2] - [[0, 0, 0.5], [0, 0, 0.5]]
    cover = cv2.warpAffine(np.ones(face.shape, np.float32), placed, FRAME)
    pixels = cv2.warpAffine(face.astype(np.float32), placed, FRAME) + (1 - cover) * (mat(seed) if on is None else on)
    return photographed(pixels, rng)


def photographed(pixels, rng):
    blurred = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.7)
    return (blurred * rng.normal(1, 0.01) + rng.normal(0, 1.5, blurred.shape)).clip(0, 255).astype(np.uint8)


def in_fixture(seed, shift=0.0, **options):
    rng = np.random.default_rng([23, seed])
    pose = Pose(160 + shift + rng.normal(0, 0.7), 144 + rng.normal(0, 0.7), rng.normal(0, 0.4))
    return board(seed, pose, on=mat(seed, fixture=True), **options)


def cloth(seed):
    rng = np.random.default_rng([24, seed])
    return photographed(140 + 90 * cv2.GaussianBlur(rng.normal(size=(192, 192)), (0, 0), 1.5), rng)


def write_all(folder, pictures):
    for number, pixels in enumerate(pictures):
        write_picture(folder / f"{number:03}.png", pixels)
    return folder
