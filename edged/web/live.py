"""What the live page shows, made at most twice a second however many pages are open."""

import base64
import threading
import time
from collections.abc import Callable

import numpy as np

from edged.model.heat import overlay
from edged.pictures.frame import Frame
from edged.pictures.writing import encode
from edged.stations.station import Station
from edged.verdict import Verdict

REFRESH_S = 0.5
PICTURE_SIDE = 640


class Snapshot:
    def __init__(self, make: Callable[[], str]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._text, self._fresh_until = "", 0.0

    def get(self) -> str:
        with self._lock:
            if (now := time.monotonic()) > self._fresh_until:
                self._text = self._make()
                # Large frames are slow to draw; they get a twentieth of one core at most.
                self._fresh_until = now + min(max(REFRESH_S, 20 * (time.monotonic() - now)), 4 * REFRESH_S)
            return self._text


def describe(station: Station) -> dict[str, object]:
    announcer = station.announcer
    recent, latest = announcer.recent.copy(), announcer.latest
    percentiles = np.percentile([glance.latency * 1000 for glance in recent], [50, 95, 99]).tolist() if recent else []
    return {
        **station.status.fields(),
        "name": station.name,
        "conditions": station.status.conditions,
        "counts": dict(announcer.counts),
        "threshold": station.recipe.inspector.calibration.threshold,
        "deadline_ms": station.config.deadline_ms,
        "latency_ms": dict(zip(("p50", "p95", "p99"), percentiles, strict=False)),
        "recent": [[glance.verdict, glance.score] for glance in recent],
        "latest": latest and latest[0].fields(),
        "picture": latest and _picture(*latest),
        "latest_age_s": latest and time.time() - latest[0].captured_at,
    }


def _picture(verdict: Verdict, frame: Frame | None) -> str | None:
    """Sent with its verdict, so that a page never shows one part's picture beside another's verdict."""
    if frame is None:
        return None
    jpeg = encode(overlay(frame.pixels, verdict.finding.heat, verdict.finding.regions, PICTURE_SIDE), ".jpg")
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
