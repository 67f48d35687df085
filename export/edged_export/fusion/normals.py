"""Surface normals as a picture, so that a network trained on photographs can read the shape."""

import cv2
import numpy as np

from edged.model.manifest import MAX_INPUT_SIDE
from edged.model.view import Sample
from edged_export.freezing.graph import Graph

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8


def freeze_normals(graph: Graph, height: str, slope_gain: float) -> str:
    """float32 [rows, columns] -> [1, 3, rows, columns], from 0 to 255."""
    padded = graph("Pad", graph("Unsqueeze", height, [0, 1]), [0, 0, 1, 1] * 2, mode="edge")
    across, down = (graph("Mul", _sobel(graph, padded, *axes), slope_gain / 8) for axes in ((3, 2), (2, 3)))
    squares = graph("Add", graph("Add", graph("Mul", across, across), graph("Mul", down, down)), 1.0)
    up = graph("Div", 127.5, graph("Sqrt", squares))
    return graph("Add", graph("Concat", graph("Mul", across, up), graph("Mul", down, up), up, axis=1), 127.5)


def _sobel(graph: Graph, padded: str, along: int, other: int) -> str:
    """By slices, since ONNX Runtime would widen a convolution's one channel to sixteen."""

    def shifted(values: str, axis: int, by: int) -> str:
        return graph("Slice", values, [by], [by - 2 or MAX_INPUT_SIDE + 2], [axis])

    change = graph("Sub", shifted(padded, along, 2), shifted(padded, along, 0))
    middle = shifted(change, other, 1)
    return graph("Sum", shifted(change, other, 0), middle, middle, shifted(change, other, 2))


def fit_slope_gain(samples: list[Sample]) -> float:
    """Depth comes without a lateral scale, so slopes are scaled by what is typical of this product."""
    slopes = [np.hypot(*(cv2.filter2D(one["geometry"], -1, kernel) for kernel in (SOBEL, SOBEL.T))) for one in samples]
    # The floor keeps a perfectly flat product from having its rounding errors blown up.
    return 1 / max(float(np.quantile(np.array(slopes)[:, ::3, ::3], 0.9)), 2e-5)
