"""Does a frame's geometry fit the model?"""

import numpy as np

from edged.arrays import Array
from edged.codes import Code, UnfitFrame
from edged.model.manifest import GeometrySpec
from edged.pictures.relief import coverage, typical_distance

DISTANCE_TOLERANCE = 2.0


def geometry_form(depth: Array) -> str:
    return "depth" if depth.dtype == np.uint16 else "xyz"


def check_geometry(depth: Array, size: tuple[int, int], spec: GeometrySpec) -> None:
    if abs(depth.shape[1] / depth.shape[0] * size[1] / size[0] - 1) > 0.03:
        raise UnfitFrame(
            Code.WRONG_GEOMETRY,
            f"wrong geometry size: {depth.shape[1]}x{depth.shape[0]} does not cover the {size[0]}x{size[1]} picture",
        )
    if (seen := coverage(depth)) < spec.min_coverage / 3 or seen == 0:
        raise UnfitFrame(Code.GEOMETRY_MISSING, f"geometry missing: the sensor saw {seen:.0%} of the frame")
    form, distance = geometry_form(depth), typical_distance(depth)
    if form != spec.form or not 1 / DISTANCE_TOLERANCE < distance / spec.distance < DISTANCE_TOLERANCE:
        raise UnfitFrame(
            Code.WRONG_GEOMETRY,
            f"wrong geometry units: the frame has {form} values near {distance:.4g}, "
            f"the model was trained on {spec.form} values near {spec.distance:.4g}",
        )
