"""Finds parts on a belt with no sensor: one frame for each, when it is nearest the centre.

What differs from the empty belt is a blob. Blobs are followed from frame to frame, and each gives
its best frame once: when it has passed the centre, come to rest in view, or gone. Parts that
touch are told apart at the necks between them. A run of lost frames that may have hidden a part is itself a part
that cannot be inspected.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from edged.arrays import Array
from edged.codes import Code, Refusal
from edged.model.pixels import resize, rim, significant_bits, size_of
from edged.sources.blobs import MovingBlob, Shapes
from edged.sources.shot import REPEATED, Shot, bad_frame

THUMBNAIL = 96
# Distances are shares of the frame's width and height.
PASSED = 0.015
CROSSED = 0.5
AT_REST, MAX_STEP = 0.004, 0.45
REST_FRAMES = 3
MISSING_FRAMES = 1
ADAPTATION = 0.05
# A blob that has reached from edge to edge while the belt moved this far is a row of parts.
ROW_LENGTH = 0.6
# Blobs of the first frames count as one part, unless they turn out to be a row of this length.
START_FRAMES, START_ROW = 8, 2
# Until parts have shown their speed, this many lost frames may hide one.
HIDING_FRAMES = 3
REMEMBERED_CROSSINGS = 20
LOST_FRAMES = "frames were lost, and a part may have passed unseen"
TOUCHING = Refusal(Code.PARTS_TOUCH, "parts touch each other, and cannot be told apart")


@dataclass
class _Track:
    blob: MovingBlob
    velocity: Array
    origin: Array
    from_start: bool
    """It may be a piece of a part that was in view at the start, and was then taken for the belt."""
    best: Shot | None = None
    best_distance: float = math.inf
    resting: int = 0
    missing: int = 0
    done: bool = False
    growth: list[float] = field(default_factory=list)
    """From frame to frame while it came in, which is the belt's speed."""
    row_length: float = 0
    """How far the belt has moved while this blob has reached from edge to edge."""
    parts: int = 1
    refused: int = 0
    frames_in_view: int = 1
    lost: int = 0
    """How many frames the camera has lost since this was last seen."""
    near_loss: bool = False
    """It was in view just before or just after lost frames."""

    @property
    def steps(self) -> int:
        """How many frames ago it was last seen."""
        return self.missing + self.lost + 1

    @property
    def has_gone(self) -> bool:
        return self.missing > MISSING_FRAMES

    @property
    def has_crossed(self) -> bool:
        return bool(np.hypot(*(self.blob.centre - self.origin)) > CROSSED)

    @property
    def should_be_in_view(self) -> bool:
        return bool(np.abs(self.blob.centre + self.velocity * self.steps - 0.5).max() < 0.5)

    def gaps(self, blobs: list[MovingBlob], slowest: float = 1) -> list[float]:
        """How far each blob is from where this part should be now. It may have slowed to this share of its speed."""
        # While a part comes in, its centre moves at only half of the belt's speed.
        fastest = 2 if self.lost and not self.done and not self.blob.whole else 1
        way = self.velocity * self.steps
        gaps = []
        for blob in blobs:
            moved = blob.centre - self.blob.centre
            speed = min(max(float(moved @ way) / (float(way @ way) + 1e-12), slowest), fastest)
            gaps.append(float(np.hypot(*(moved - speed * way))))
        return gaps


class Presence:
    def __init__(self, contrast: float, area: float) -> None:
        """A part differs from the belt by `contrast` levels of 255, over at least `area` of the frame."""
        self._contrast, self._area = contrast, area
        self._belt: Array | None = None
        self._bits = 8
        self._tracks: list[_Track] = []
        self._last_picture: Array | None = None
        self._frames, self._first_part_is_reported = 0, False
        self._lost, self._loss_is_reported = 0, True
        self._crossings: deque[int] = deque(maxlen=REMEMBERED_CROSSINGS)
        """For how many frames each of the last parts moved through the view."""
        self.shapes = Shapes()

    def observe(self, shot: Shot) -> list[Shot]:
        """The best frames of the parts that this frame settles."""
        if shot.frame is None:
            self._note_lost_frame(shot)
            return []
        lost, self._lost = self._lost, 0
        found = self._report_loss(shot) if lost >= self._frames_that_may_hide_a_part() else []
        picture = self._thumbnail(shot.frame.pixels)
        blobs, moving = self._blobs(picture), self._differs_from_last(picture)
        # The surest matches first, so that a part that has left does not claim the one behind it.
        for track in sorted(self._tracks, key=lambda track: min(track.gaps(blobs), default=0)):
            self._follow(track, blobs)
        self._frames += 1
        starting = self._frames <= START_FRAMES
        self._tracks += [_Track(blob, np.zeros(2), blob.centre, starting, near_loss=lost > 0) for blob in blobs]
        for track in self._tracks:
            is_row = moving and not track.missing and track.blob.spans(track.blob.centre - track.origin)
            shots = self._follow_row(track, shot) if is_row else self._follow_part(track, shot)
            if shots and track.from_start and track.row_length < START_ROW:
                shots = [] if self._first_part_is_reported else shots[:1]
                self._first_part_is_reported = True
            found += shots
            if track.has_gone and track.has_crossed:
                self._crossings.append(track.frames_in_view)
        self._tracks = [track for track in self._tracks if not track.has_gone]
        return found

    def _frames_that_may_hide_a_part(self) -> int:
        """Where a part rests, the next one may have taken its very place."""
        if not self._crossings or any(track.resting for track in self._tracks):
            return HIDING_FRAMES
        return min(self._crossings) - 1

    def _note_lost_frame(self, shot: Shot) -> None:
        if self._belt is None:
            return  # many streams start with frames that cannot be decoded
        if shot.problem == REPEATED and all(track.resting for track in self._tracks):
            return  # a compressed stream repeats a scene in which nothing moves
        self._lost, self._loss_is_reported = self._lost + 1, False
        for track in self._tracks:
            track.lost, track.near_loss = track.lost + 1, True

    def _report_loss(self, shot: Shot) -> list[Shot]:
        """Once for each run of lost frames."""
        was_reported, self._loss_is_reported = self._loss_is_reported, True
        return [] if was_reported else [bad_frame(shot.captured, LOST_FRAMES)]

    def _thumbnail(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        scale = THUMBNAIL / max(height, width)
        small = resize(pixels, (max(8, round(width * scale)), max(8, round(height * scale))))
        if (bits := significant_bits(small)) > self._bits:
            self._belt = None if self._belt is None else self._belt / 2 ** (bits - self._bits)
            self._bits = bits
        levels: Array = small.astype(np.float32) / (1 << (self._bits - 8))
        return np.atleast_3d(np.asarray(cv2.blur(levels, (3, 3)), np.float32))

    def _differs_from_last(self, picture: Array) -> bool:
        last, self._last_picture = self._last_picture, picture
        if last is None or last.shape != picture.shape:
            return False
        return bool((np.abs(picture - last).max(2) > self._contrast / 2).mean() > self._area / 2)

    def _belt_for(self, picture: Array) -> Array:
        """For the first frame, or one of another shape. Learning the belt again would take a part in view for it."""
        if self._belt is not None and self._belt.shape[2] == picture.shape[2]:
            stretched = np.atleast_3d(cv2.resize(self._belt, size_of(picture)))
            if np.median(np.abs(rim(stretched) - rim(picture))) < self._contrast / 2:
                return stretched
        self._frames, self._first_part_is_reported = 0, False
        return picture.copy()

    def _blobs(self, picture: Array) -> list[MovingBlob]:
        if self._belt is None or self._belt.shape != picture.shape:
            self._belt = self._belt_for(picture)
        # A change of light moves the whole rim of the frame, which a part seldom covers.
        gain = np.clip(np.median((rim(picture) + 1) / (rim(self._belt) + 1)), 0.5, 2)
        differs = np.abs(picture - self._belt * gain).max(2) > self._contrast
        solid = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        empty = cv2.dilate(solid, np.ones((5, 5), np.uint8)) == 0
        self._belt[empty] += ADAPTATION * (picture[empty] / gain - self._belt[empty])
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
            blobs += self.shapes.blobs_of(inside)
        return blobs

    def _follow(self, track: _Track, blobs: list[MovingBlob]) -> None:
        """Moves the track to the blob that continues it, and takes that blob off the list."""
        gaps = track.gaps(blobs)
        # Until its speed is known, a part may have gone a long way.
        reach = max(0.6 * track.blob.box.max(), 0.1) if track.velocity.any() or track.resting else MAX_STEP
        if track.lost and track.should_be_in_view and min(gaps, default=0) > reach:
            gaps = track.gaps(blobs, slowest=0)  # the belt may have stopped
        if not gaps or min(gaps) > reach:
            track.missing += 1
            return
        blob = blobs.pop(int(np.argmin(gaps)))
        track.velocity = (blob.centre - track.blob.centre) / track.steps
        track.resting = track.resting + 1 if np.hypot(*track.velocity) < AT_REST else 0
        grown = float((blob.box - track.blob.box).max())
        if 0 < grown < MAX_STEP and len(track.growth) < THUMBNAIL and not track.lost:
            track.growth.append(grown)
        if not track.resting:
            track.frames_in_view += track.steps
        track.blob, track.missing, track.lost = blob, 0, 0

    def _follow_row(self, track: _Track, shot: Shot) -> list[Shot]:
        """It may yet be one long part. Otherwise each part's length of it is a part that cannot be inspected."""
        belt_speed = float(np.mean(track.growth or [AT_REST]))
        track.row_length += belt_speed
        track.resting = 0
        if track.row_length < ROW_LENGTH:
            if not track.done and track.row_length <= ROW_LENGTH / 2:
                track.best, track.best_distance = shot, track.blob.distance
            return []
        usual = self.shapes.usual_box()
        length = 1 if usual is None else usual[np.abs(track.blob.centre - track.origin).argmax()]
        parts = round((1 + track.row_length) / length)
        new_parts = parts - track.refused
        track.refused = parts
        track.best, track.done = None, True
        return [Shot(None, shot.captured, TOUCHING)] * new_parts

    def _follow_part(self, track: _Track, shot: Shot) -> list[Shot]:
        """Keeps its best frame, and gives that once the part has passed the centre, come to rest or gone."""
        if track.done:
            return []
        distance, seen = track.blob.distance, not track.missing
        is_nearing_centre = distance < track.best_distance - AT_REST / 4
        if seen and track.blob.in_position and (is_nearing_centre or distance <= track.best_distance):
            track.best, track.best_distance, track.parts = shot, distance, self.shapes.count_in(track.blob)
        at_rest = track.resting >= REST_FRAMES and not is_nearing_centre
        if track.best and (not seen or at_rest or distance > track.best_distance + PASSED):
            best = track.best
            track.best, track.done = None, True
            return [best] if track.parts == 1 else [Shot(None, shot.captured, TOUCHING)] * track.parts
        if track.has_gone and track.has_crossed:
            return [bad_frame(shot.captured, "frame never showed the whole part")]
        return self._report_loss(shot) if track.has_gone and track.near_loss else []


def _edges(picture: Array) -> Array:
    gradient = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return np.asarray(np.atleast_3d(gradient).max(2))
