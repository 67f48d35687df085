"""A part's pictures for the page, which lays the heat map and the boxes over the frame itself."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.heat import Heat
from edged.model.pixels import size_of
from edged.pictures.writing import data_url, encode

# The browser enlarges the layer smoothly. Colouring the coarse map itself would give the hot places square edges.
HEAT_LAYER_SIDE = 128


def describe_view(name: str, finding: Mapping[str, Any], heat: Heat | None) -> dict[str, object]:
    """`finding` has the fields of a verdict message."""
    shown = ("verdict", "reason", "kind", "score", "threshold", "regions", "parts")
    return {"name": name, **{key: finding.get(key) for key in shown}, "heat": heat and _heat_layer(heat)}


def as_data_url(picture: Array, kind: str) -> str:
    return data_url(kind, encode(picture, f".{kind}"))


def _heat_layer(heat: Heat) -> dict[str, object]:
    zoom = max(1, HEAT_LAYER_SIDE // max(size_of(heat.values)))
    colours, opacity = heat.tint(cv2.resize(heat.values, None, fx=zoom, fy=zoom))
    layer = np.dstack([colours, (opacity * 255).astype(np.uint8)])
    left, top, right, bottom = heat.box
    return {"href": as_data_url(layer, "png"), "x": left, "y": top, "width": right - left, "height": bottom - top}
