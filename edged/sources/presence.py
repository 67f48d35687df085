"""Finds parts on a belt with no sensor: one frame for each, when it is nearest the centre.

What differs from the empty belt is a blob. Blobs are followed from frame to frame, and each gives
its best frame once: when it has passed the centre, come to rest in view, or gone.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.pixels import resize, significant_bits
from edged.sources.shot import Shot

THUMBNAIL = 96
# Distances are shares of the frame's width and height.
CENTRAL = 0.2
PASSED = 0.015
CROSSED = 0.5
AT_REST = 0.004
REST_FRAMES = 3
MISSING_FRAMES = 1
ADAPTATION = 0.05


@dataclass
class _Blob:
    centre: Array
    box: Array
    whole: bool
    """Clear of the frame's edges."""

    @property
    def distance(self) -> float:
        return float(np.hypot(*(self.centre - 0.5)))

    @property
    def in_position(self) -> bool:
        return self.whole or self.distance < CENTRAL


@dataclass
class _Track:
    blob: _Blob
    velocity: Array
    origin: Array
    best: Shot | None = None
    best_distance: float = math.inf
    resting: int = 0
    missing: int = 0
    done: bool = False

    def gaps(self, blobs: list[_Blob]) -> list[float]:
        """How far each blob is from where this part should be now."""
        expected = self.blob.centre + self.velocity * (self.missing + 1)
        return [float(np.hypot(*(blob.centre - expected))) for blob in blobs]


class Presence:
    def __init__(self, contrast: float, area: float) -> None:
        """A part differs from the belt by `contrast` levels of 255, over at least `area` of the frame."""
        self._contrast, self._area = contrast, area
        self._belt: Array | None = None
        self._bits = 8
        self._tracks: list[_Track] = []

    def observe(self, shot: Shot) -> list[Shot]:
        """The best frames of the parts that this frame settles."""
        if shot.frame is None:
            return []
        blobs = self._blobs(self._thumbnail(shot.frame.pixels))
        # The surest matches first, so that a part that has left does not claim the one behind it.
        for track in sorted(self._tracks, key=lambda track: min(track.gaps(blobs), default=0)):
            self._follow(track, blobs)
        self._tracks += [_Track(blob, np.zeros(2), blob.centre) for blob in blobs]
        found = [best for track in self._tracks if (best := self._decide(track, shot))]
        self._tracks = [track for track in self._tracks if track.missing <= MISSING_FRAMES]
        return found

    def _thumbnail(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        scale = THUMBNAIL / max(height, width)
        small = resize(pixels, (max(8, round(width * scale)), max(8, round(height * scale))))
        if (bits := significant_bits(small)) > self._bits:
            self._belt = None if self._belt is None else self._belt / 2 ** (bits - self._bits)
            self._bits = bits
        return np.atleast_3d(cv2.blur(small.astype(np.float32) / 2 ** (self._bits - 8), (3, 3)))

    def _blobs(self, picture: Array) -> list[_Blob]:
        if self._belt is None or self._belt.shape != picture.shape:
            self._belt = picture.copy()
        # A change of light moves the whole rim of the frame, which a part seldom covers.
        gain = np.clip(np.median((_rim(picture) + 1) / (_rim(self._belt) + 1)), 0.5, 2)
        differs = np.abs(picture - self._belt * gain).max(2) > self._contrast
        solid = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        empty = cv2.dilate(solid, np.ones((5, 5), np.uint8)) == 0
        self._belt[empty] += ADAPTATION * (picture[empty] / gain - self._belt[empty])
        size = np.array(solid.shape[::-1])
        blobs = []
        for outline in cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            inside = cv2.drawContours(np.zeros_like(solid), [outline], 0, (1,), cv2.FILLED) > 0
            x, y = outline[:, 0].T
            if inside.mean() < self._area:
                continue
            if _edges(picture)[y, x].mean() < _edges(self._belt)[y, x].mean():
                # The outline is in the remembered belt, not in the frame: a part was there at the start.
                self._belt[inside] = picture[inside] / gain
                continue
            low, high = np.array([x.min(), y.min()]), np.array([x.max(), y.max()]) + 1
            whole = bool((low > 0).all() and (high < size).all())
            blobs.append(_Blob((low + high) / 2 / size, (high - low) / size, whole))
        return blobs

    def _follow(self, track: _Track, blobs: list[_Blob]) -> None:
        """Moves the track to the blob that continues it, and takes that blob off the list."""
        gaps = track.gaps(blobs)
        # Until its speed is known, a part may have gone a long way.
        reach = max(0.6 * track.blob.box.max(), 0.1) if track.velocity.any() or track.resting else 0.45
        if not gaps or min(gaps) > reach:
            track.missing += 1
            return
        blob = blobs.pop(int(np.argmin(gaps)))
        track.velocity = (blob.centre - track.blob.centre) / (track.missing + 1)
        track.resting = track.resting + 1 if np.hypot(*track.velocity) < AT_REST else 0
        track.blob, track.missing = blob, 0

    def _decide(self, track: _Track, shot: Shot) -> Shot | None:
        if track.done:
            return None
        distance, seen = track.blob.distance, not track.missing
        closing = distance < track.best_distance - AT_REST / 4
        if seen and track.blob.in_position and (closing or distance <= track.best_distance):
            track.best, track.best_distance = shot, distance
        at_rest = track.resting >= REST_FRAMES and not closing
        if track.best and (not seen or at_rest or distance > track.best_distance + PASSED):
            best, track.best, track.done = track.best, None, True
            return best
        if track.missing > MISSING_FRAMES and np.hypot(*(track.blob.centre - track.origin)) > CROSSED:
            return Shot(None, shot.captured, "frame never showed the whole part")
        return None


def _rim(picture: Array) -> Array:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def _edges(picture: Array) -> Array:
    gradient = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return np.asarray(np.atleast_3d(gradient).max(2))
