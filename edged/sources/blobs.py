"""The shapes on a belt, as `presence` sees them. Lengths are shares of the frame's width and height."""

from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edged.arrays import Array

CENTRAL = 0.2
# A lobe is a stretch that is at least this share as thick as the thickest. Between two lobes lies a neck.
LOBE_THICKNESS = 0.7
REMEMBERED = 200


@dataclass(frozen=True)
class MovingBlob:
    centre: Array
    box: Array
    whole: bool
    """Clear of the frame's edges."""
    lobes: int = 1

    @property
    def distance(self) -> float:
        return float(np.hypot(*(self.centre - 0.5)))

    @property
    def in_position(self) -> bool:
        return self.whole or self.distance < CENTRAL

    def spans(self, direction: Array) -> bool:
        """Whether it reaches from edge to edge along this direction."""
        return bool(np.abs(direction).max() > 0.05 and self.box[np.abs(direction).argmax()] >= 1)


class Shapes:
    """Finds the parts in a mask. Unless it is told what one part looks like, it learns that from those in full view."""

    def __init__(self) -> None:
        self._seen: deque[MovingBlob] = deque(maxlen=REMEMBERED)
        self._is_given = False

    def expect(self, part: Array | None) -> None:
        """`part` is a uint8 mask of one part in the frame. Without one, the product is learnt afresh."""
        self._seen.clear()
        self._is_given = False
        if part is not None and (part > 127).any():
            self.blobs_of(part > 127)
            self._is_given = bool(self._seen)

    def usual_box(self) -> Array | None:
        return np.median([blob.box for blob in self._seen], axis=0) if self._seen else None

    def count_in(self, blob: MovingBlob) -> int:
        """More than one if it is as wide as a part, and as long as several."""
        if (usual := self.usual_box()) is None:
            return 1
        narrow, long = sorted(blob.box / usual)
        return round(long) if 0.8 < narrow < 1.25 and long > 1.7 else 1

    def blobs_of(self, inside: Array) -> list[MovingBlob]:
        """`inside` is one connected mask."""
        size = np.array(inside.shape[::-1])
        left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
        low, box = np.array([left, top]), np.array([width, height])
        whole = bool((low > 0).all() and (low + box < size).all())
        lobes = _lobes(inside)
        as_one = MovingBlob((low + box / 2) / size, box / size, whole, len(lobes))
        # Where one part has necks of its own, as a dumbbell has, they tell nothing.
        has_necks = sum(blob.lobes > 1 for blob in self._seen) > len(self._seen) / 2
        is_first = whole and not self._seen
        between_others = (box == size).any() and (as_one.box > 1.15 * lobes[0].box).any()
        if whole and not self._is_given:
            self._seen.append(as_one)
        if (len(lobes) > 1 or between_others) and not has_necks and not is_first:
            return [replace(lobe, whole=whole) for lobe in lobes]
        return [as_one]


def _lobes(inside: Array) -> list[MovingBlob]:
    size = np.array(inside.shape[::-1])
    thickness = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    rim = LOBE_THICKNESS * float(min(thickness.max(), size.max()))
    _, _, stats, centres = cv2.connectedComponentsWithStats((thickness >= rim).view(np.uint8))
    boxes = stats[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]] + 2 * rim
    return [
        MovingBlob((centre + 0.5) / size, np.minimum(box / size, 1), whole=False)
        for centre, box in zip(centres[1:], boxes, strict=True)
    ]
