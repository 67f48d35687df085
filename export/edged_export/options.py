"""What the user asked of `edged train`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    method: str = "fusion"
    preset: str = "line"
    seed: int = 0
    false_reject: float = 0.01
    shots: int | None = None
    # What the model sees.
    size: int | None = None
    tiles: int = 1
    roi: tuple[int, int, int, int] | None = None
    ignore: Path | None = None
    bits: int | None = None
    parts: int = 1
    mm_per_pixel: float | None = None
    min_defect_mm: float | None = None
    # Fusion only.
    geometry: bool = True
    backbone: str | None = None
    auxiliary: str | None = None
    weights: Path | None = None
    steps: int | None = None
    pooled_statistics: bool = False
