"""From a sample to a row of features for each patch: colour, geometry, and the transformer's tokens."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import onnx

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.manifest import InputSpec
from edged.model.session import Session
from edged.model.view import Sample, View, whole_seen
from edged.parallel import ordered_map
from edged_export.freezing.graph import Graph
from edged_export.fusion.absence import freeze_detail
from edged_export.fusion.backbones import patch_network, token_network
from edged_export.fusion.dents import CELL
from edged_export.fusion.networks import pretrained
from edged_export.fusion.normals import fit_slope_gain, freeze_normals
from edged_export.fusion.presets import Preset
from edged_export.fusion.spots import freeze_contrast
from edged_export.gaussian import principal_axes

ROWS_PER_DIRECTION = 20
TOKEN = 14


@dataclass(frozen=True)
class Encoder:
    spec: InputSpec
    backbones: dict[str, onnx.ModelProto]
    """For `colour` and `shape`."""
    backbone_size: tuple[int, int]
    grid: tuple[int, int]
    """Rows and columns of patches."""
    tiles: int
    transformer: onnx.ModelProto | None
    tile_tokens: tuple[int, int]
    on_part: Array
    """[patches]: False where a patch shows the background round a located part."""
    slope_gain: float = 1
    place_weight: float = 0
    reductions: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """A matrix and an offset, by modality."""

    @classmethod
    def load(cls, view: View, preset: Preset, tiles: int, weights: Path | None) -> Self:
        spec = view.spec
        height, width = (max(32, round(side * preset.backbone_share / 16) * 16) for side in (spec.height, spec.width))
        networks = [_backbone(name, weights) for name in preset.backbones]
        backbones = dict.fromkeys(("colour", "shape"), patch_network(networks, (height, width), preset.stride))
        if spec.geometry and preset.shallow_geometry:
            backbones["shape"] = patch_network(networks[:1], (height, width), preset.stride, shallow=True)
        tokens, transformer = (round(spec.height / tiles / TOKEN), round(spec.width / tiles / TOKEN)), None
        if preset.auxiliary == "dinomaly":
            network = pretrained(preset.transformer, weights, img_size=tuple(TOKEN * count for count in tokens))
            transformer = token_network(network, (TOKEN * tiles * tokens[0], TOKEN * tiles * tokens[1]), tiles)
        grid = height // preset.stride, width // preset.stride
        return cls(spec, backbones, (height, width), grid, tiles, transformer, tokens, _on_part(view, grid))

    def fitted(self, samples: list[Sample], preset: Preset, rng: np.random.Generator) -> Self:
        """With its slope gain and reductions fitted, so that the rest can be reduced as it arrives."""
        encoder = replace(self, slope_gain=fit_slope_gain(samples)) if self.spec.geometry else self
        session = replace(encoder, transformer=None).session()
        features = list(ordered_map(session, samples))
        widths = {"colour": preset.colour_width, "shape": preset.geometry_width}
        reductions = {
            name: _reduction(np.concatenate([one[name] for one in features]), widths[name], preset.whiten, rng)
            for name in widths
            if name in features[0]
        }
        return replace(encoder, reductions=reductions, place_weight=preset.place_weight)

    def session(self) -> Session:
        graph = Graph()
        return Session(graph.serialise(self.freeze(graph, geometry=self.spec.geometry is not None)))

    def freeze(self, graph: Graph, *, geometry: bool) -> dict[str, str]:
        """Adds the inputs, and gives `colour`, and the other Features where there are any."""
        spec = self.spec
        planes = graph(
            "Transpose",
            graph.input("pixels", np.uint8, [spec.height, spec.width, spec.channels]),
            perm=[2, 0, 1],
        )
        colour = graph.to_float(
            graph("Unsqueeze", graph("Gather", planes, [2, 1, 0] if spec.channels == 3 else [0] * 3), [0])
        )
        pictures = {"colour": colour}
        if geometry:
            heights = graph.input("geometry", np.float32, [spec.height, spec.width])
            pictures["shape"] = freeze_normals(graph, heights, self.slope_gain)
        features = {}
        if geometry:
            pooled = graph(
                "AveragePool", graph("Unsqueeze", heights, [0, 1]), kernel_shape=[CELL] * 2, strides=[CELL] * 2
            )
            features["heights"] = graph("Mul", graph("Squeeze", pooled, [0, 1]), self.slope_gain)
        for name, picture in pictures.items():
            features[name] = graph.inline(self.backbones[name], self._resized(graph, picture, self.backbone_size))
            if name in self.reductions:
                features[name] = graph("Gemm", features[name], *self.reductions[name])
        if self.place_weight:
            cells = np.indices(self.grid).reshape(2, -1).T
            places = (cells - cells.mean(0)) * self.place_weight / len(cells) ** 0.5
            features["place"] = graph.exact(places.astype(np.float16).astype(np.float32))  # as training stores them
        # ONNX Runtime multiplies far faster than it takes a mean over the first axis.
        grey = graph("MatMul", np.full((1, 3), 1 / 3), graph("Reshape", colour, [3, -1]))
        if spec.locator:
            features["detail"] = freeze_detail(graph, grey, spec.height, spec.width)
            seen = graph("Unsqueeze", graph.input("seen", np.float32, whole_seen(spec).shape), [0, 1])
            features["visible"] = graph(
                "Reshape", graph("Resize", seen, "", "", [1, 1, *self.grid], mode="linear"), [-1]
            )
        else:
            features["contrast"] = freeze_contrast(graph, grey, spec.height, spec.width)
        if self.transformer:
            height, width = (TOKEN * self.tiles * count for count in self.tile_tokens)
            features["tokens"] = graph.inline(self.transformer, self._resized(graph, colour, (height, width)))
        return features

    def _resized(self, graph: Graph, picture: str, size: tuple[int, int]) -> str:
        if size == (self.spec.height, self.spec.width):
            return picture
        return graph("Resize", picture, "", "", [1, 3, *size], mode="linear")


def _backbone(name: str, weights: Path | None) -> Any:
    network = pretrained(name, weights)
    if not hasattr(network, "forward_intermediates") or network.pretrained_cfg.get("fixed_input_size"):
        raise BadInput(f"--backbone {name} does not give the features of its stages at any size")
    return network


def _on_part(view: View, grid: tuple[int, int]) -> Array:
    if view.outline is None:
        return np.ones(grid[0] * grid[1], bool)
    return np.asarray(cv2.resize(view.outline, grid[::-1], interpolation=cv2.INTER_AREA) > 127).ravel()


def _reduction(rows: Array, width: int, whiten: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    mean = rows.mean(0)
    rows = rows - mean
    if whiten:
        # Whitening more directions than the rows can support would flatter the parts that it was fitted on.
        width = min(width, max(4, len(rows) // ROWS_PER_DIRECTION))
        scale = rows.std(0) + 0.01 * rows.std() + 1e-6
        matrix = principal_axes(rows / scale, width) / scale[:, None]
    else:
        matrix = np.linalg.qr(rng.standard_normal((rows.shape[1], min(width, rows.shape[1]))))[0]
        matrix /= (rows[::8] @ matrix).std() + 1e-6  # so that colour and geometry count equally
    return matrix, -mean @ matrix
