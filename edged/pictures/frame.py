"""What a camera or a file gives, before any model has had a say."""

import hashlib
from dataclasses import dataclass

import numpy as np

from edged import MAX_PIXELS
from edged.arrays import Array
from edged.errors import BadInput

TOO_LARGE = f"the picture is over the limit of {MAX_PIXELS:,} pixels"


def require_within_limit(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise BadInput(TOO_LARGE)


@dataclass(frozen=True, slots=True)
class Frame:
    pixels: Array
    """uint8 or uint16, [height, width] or [height, width, 3] in BGR order."""
    depth: Array | None = None
    """[height, width], 0 where the sensor saw nothing: uint16 from a depth picture, float32 from XYZ or float depth."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def arrays(self) -> list[Array]:
        return [self.pixels] if self.depth is None else [self.pixels, self.depth]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def is_grey(self) -> bool:
        pixels = self.pixels
        return pixels.ndim == 2 or all(np.array_equal(pixels[..., 0], pixels[..., c]) for c in (1, 2))

    def digest(self) -> str:
        """Names the content, whatever the file's name, format or number of equal channels."""
        pixels = self.pixels[..., 0] if self.pixels.ndim == 3 and self.is_grey else self.pixels
        digest = hashlib.sha256(repr(pixels.shape).encode())
        for array in (pixels, self.depth):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:20]
