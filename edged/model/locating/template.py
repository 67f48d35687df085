"""A small grey picture of the typical part or scene, and the pose at which a frame matches it best."""

import math

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.locating.pyramid import Pyramid
from edged.model.pixels import grey, resize, size_of

TEMPLATE_SIDE = 48
# The turn is first sought on a disc of this many pixels across, in steps of this many degrees.
DISC_SIDE, TURN_STEP = 28, 5
# The match may look this many template pixels past the window.
MARGIN = 4
BLUR = 3
# A wider search tries this many turns, each moved by up to this share of the window.
MAX_CANDIDATES, WIDER_SEARCH = 3, 0.12
NEARNESS = 0.1
STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 3e-4


def edges(pixels: Array) -> Array:
    """uint8: the strength of the edge at each pixel. A part keeps its edges in another colour or light."""
    values = grey(pixels)
    strength = cv2.magnitude(cv2.Sobel(values, cv2.CV_32F, 1, 0), cv2.Sobel(values, cv2.CV_32F, 0, 1))
    # The root lets many faint edges outweigh one glint.
    return cv2.convertScaleAbs(cv2.sqrt(strength), alpha=7)


class Template:
    def __init__(self, picture: Array, edges: Array, window: Window) -> None:
        """`picture` is uint8 [rows, columns], and shows `window` in square pixels."""
        self.picture, self.window, self.size = picture, window, size_of(picture)
        self.edges = edges
        self._halved = resize(picture, (self.size[0] // 2, self.size[1] // 2))
        radius = max(map(abs, window))
        self._disc = Window(-radius, -radius, radius, radius)
        self._in_disc = np.flatnonzero(np.hypot(*np.indices((DISC_SIDE,) * 2) - (DISC_SIDE - 1) / 2) < DISC_SIDE / 2)
        self._turns = np.arange(-180, 180, TURN_STEP)
        self._turned = np.stack([self._turned_disc(float(turn)) for turn in self._turns])
        margin = MARGIN * window.shape[0] / self.size[0]
        self._searched = window.grown(margin)
        self._searched_size = self.size[0] + 2 * MARGIN, self.size[1] + 2 * MARGIN

    def best_shift(self, frame: Pyramid, start: Pose, reach: float) -> Pose:
        """`start`, moved by about `reach` at most along each axis, at half the template's resolution."""
        width, height = size_of(self._halved)
        step = self.window.shape[0] / width
        steps = min(math.ceil(reach / step), 2 * max(width, height))
        around = frame.cut(Placement(start, self.window.grown(steps * step)), (width + 2 * steps, height + 2 * steps))
        likeness = cv2.matchTemplate(grey(around), self._halved, cv2.TM_CCOEFF_NORMED)
        offsets = np.arange(-steps, steps + 1)
        # A scene that repeats matches in several places, and the nearest is the right one.
        column, row = cv2.minMaxLoc(likeness - NEARNESS * np.hypot(offsets, offsets[:, None]) / steps)[3]
        return Pose.of(start.matrix() @ Pose((column - steps) * step, (row - steps) * step, 0).matrix())

    def find(self, frame: Pyramid, start: Pose, reach: float | None, good_enough: float) -> tuple[Pose, float]:
        """The best match round `start`, turned by `reach` degrees at most, or not at all if that is None.

        The likeliest turn comes first. Only a correlation under `good_enough` costs a wider search.
        """
        turns = reach is not None
        candidates = [start] if reach is None else self._likely_turns(frame, start, reach)
        best = self.match(frame, candidates[0], turns=turns)
        for candidate in candidates:
            if best[1] < good_enough:
                shifted = self.best_shift(frame, candidate, WIDER_SEARCH * max(self.window.shape))
                best = max(best, self.match(frame, shifted, turns=turns), key=lambda found: found[1])
        return best

    def _likely_turns(self, frame: Pyramid, start: Pose, reach: float) -> list[Pose]:
        """The peaks of likeness over the turn, the highest first."""
        disc = grey(frame.cut(Placement(start, self._disc), (DISC_SIDE, DISC_SIDE)))
        likeness = self._turned @ disc.ravel()[self._in_disc].astype(np.float32)
        likeness[np.abs(self._turns) > reach] = -np.inf
        around = np.concatenate([likeness[-1:], likeness, likeness[:1]])
        peaks = np.flatnonzero((likeness >= around[:-2]) & (likeness >= around[2:]) & (likeness > -np.inf))
        best = peaks[np.argsort(-likeness[peaks], kind="stable")[:MAX_CANDIDATES]]
        return [start._replace(turn=start.turn + float(turn)) for turn in self._turns[best]]

    def match(self, frame: Pyramid, start: Pose, *, turns: bool) -> tuple[Pose, float]:
        """The best pose near `start`, and the correlation there: 0 if nothing matches."""
        placement, size = Placement(start, self._searched), self._searched_size
        picture, seen = edges(frame.cut(placement, size)), frame.seen(placement, size)
        motion = cv2.MOTION_EUCLIDEAN if turns else cv2.MOTION_TRANSLATION
        warp = np.array([[1, 0, MARGIN], [0, 1, MARGIN]], np.float32)
        try:
            correlation, found = cv2.findTransformECC(self.edges, picture, warp, motion, STOP, seen, BLUR)  # type: ignore[arg-type]
        except cv2.error:  # its way of saying that the pictures are not alike
            return start, 0
        if not math.isfinite(correlation + found.sum()):
            return start, 0
        step = self._searched.matrix(size) @ np.vstack([found, [0, 0, 1]]) @ self.window.inverse(self.size)
        return Pose.of(start.matrix() @ step), correlation

    def _turned_disc(self, turn: float) -> Array:
        """With no mean and a length of 1, so that a dot product is a correlation."""
        pasted = Placement(Pose(0, 0, turn), self.window).paste(self.picture, self._disc, (3 * DISC_SIDE,) * 2, None)
        values = resize(pasted, (DISC_SIDE, DISC_SIDE)).ravel()[self._in_disc].astype(np.float32)
        values -= values.mean()
        return np.asarray(values / (np.linalg.norm(values) + 1e-6))
