"""From a sample to a row of features for each patch: colour, geometry, and the transformer's tokens."""

from dataclasses import dataclass, field, replace
from inspect import signature
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from edged.arrays import Array
from edged.errors import BadInput
from edged.model.manifest import MAX_INPUT_SIDE, InputSpec
from edged.model.session import Session
from edged.model.view import Sample
from edged.parallel import ordered_map
from edged_export.freezing.graph import Graph
from edged_export.fusion.networks import export, pretrained
from edged_export.fusion.presets import Preset
from edged_export.gaussian import principal_axes

ROWS_PER_DIRECTION = 20
TOKEN = 14
# Dinomaly's blocks 2 to 9, as two groups of four.
TOKEN_GROUPS = (range(2, 6), range(6, 10))
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8


class _Normalised(nn.Module):
    """Takes RGB from 0 to 255, as [1, 3, height, width]."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.mean, self.deviation = (
            255 * torch.tensor(network.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std")
        )

    def normalise(self, picture: Tensor) -> Tensor:
        return (picture - self.mean) * (1 / self.deviation)


class _Patches(_Normalised):
    """Every stage of a convolutional network at strides 8 and 16, on one grid: [patches, channels]."""

    def __init__(self, network: Any, stride: int, *, shallow: bool = False) -> None:
        """`shallow` stops at the first stage of stride 16."""
        super().__init__(network)
        self.stride, self.shallow = stride, shallow
        # MobileNets and EfficientNets have two stages at stride 16, and give the first only when asked.
        self.asked = (
            {"extra_blocks": True} if "extra_blocks" in signature(network.forward_intermediates).parameters else {}
        )

    def forward(self, picture: Tensor) -> Tensor:
        levels = self.network.forward_intermediates(self.normalise(picture), intermediates_only=True, **self.asked)
        fine, coarse = ([level for level in levels if level.shape[2] * step == picture.shape[2]] for step in (8, 16))
        if not (fine and coarse):
            raise BadInput("--backbone must be a convolutional network with features at strides 8 and 16")
        coarse = coarse[:1] if self.shallow else coarse
        if self.stride == 8:
            coarse = [
                functional.interpolate(_blurred(level, [1, 1, 1]), scale_factor=2, mode="bilinear") for level in coarse
            ]
            levels = [_blurred(level, [1, 1, 1]) for level in fine] + coarse
        else:
            levels = [_blurred(level, [1, 2, 1]) for level in [*map(_halved, fine), *coarse]]
        return torch.cat(levels, 1).flatten(2)[0].T


def _halved(level: Tensor) -> Tensor:
    kernel = np.full((int(level.shape[1]), 1, 2, 2), 0.25, np.float32)
    return functional.conv2d(level, torch.tensor(kernel), stride=2, groups=len(kernel))


def _blurred(level: Tensor, taps: list[int]) -> Tensor:
    """A weighted mean of each patch's neighbourhood. ONNX Runtime convolves far faster than it pools."""
    channels, rows, columns = map(int, level.shape[1:])
    kernel = torch.tensor(np.outer(taps, taps), dtype=torch.float32)[None, None]
    weight = functional.conv2d(torch.ones(1, 1, rows, columns), kernel, padding=1)
    return functional.conv2d(level, torch.tensor(kernel.numpy().repeat(channels, 0)), padding=1, groups=channels) * (
        1 / weight
    )


class _Tokens(_Normalised):
    """The mean of each group of blocks, side by side: [tiles, tokens, 2 × width]. Attention stays within a tile."""

    def __init__(self, network: Any, tiles: int) -> None:
        super().__init__(network)
        self.tiles = tiles

    def forward(self, picture: Tensor) -> Tensor:
        rows = self.normalise(picture).chunk(self.tiles, 2)
        tiles = torch.cat([tile for row in rows for tile in row.chunk(self.tiles, 3)])
        blocks = [index for group in TOKEN_GROUPS for index in group]
        layers = self.network.forward_intermediates(
            tiles, blocks, stop_early=True, output_fmt="NLC", intermediates_only=True
        )
        return torch.cat([torch.stack(layers[:4]).mean(0), torch.stack(layers[4:]).mean(0)], 2)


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
    slope_gain: float = 1
    place_weight: float = 0
    reductions: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """A matrix and an offset, by modality."""

    @classmethod
    def load(cls, spec: InputSpec, preset: Preset, tiles: int, weights: Path | None) -> Self:
        height, width = (max(32, round(side * preset.backbone_share / 16) * 16) for side in (spec.height, spec.width))
        network = pretrained(preset.backbone, weights)
        if not hasattr(network, "forward_intermediates") or network.pretrained_cfg.get("fixed_input_size"):
            raise BadInput(f"--backbone {preset.backbone} does not give the features of its stages at any size")
        example = 255 * torch.rand(1, 3, height, width)
        backbones = dict.fromkeys(("colour", "shape"), export(_Patches(network, preset.stride), example))
        if spec.geometry and preset.shallow_geometry:
            backbones["shape"] = export(_Patches(network, preset.stride, shallow=True), example)
        tokens, transformer = (round(spec.height / tiles / TOKEN), round(spec.width / tiles / TOKEN)), None
        if preset.auxiliary == "dinomaly":
            network = pretrained(preset.transformer, weights, img_size=tuple(TOKEN * count for count in tokens))
            transformer = export(
                _Tokens(network, tiles), 255 * torch.rand(1, 3, *(TOKEN * tiles * count for count in tokens))
            )
        grid = height // preset.stride, width // preset.stride
        return cls(spec, backbones, (height, width), grid, tiles, transformer, tokens)

    def fitted(self, samples: list[Sample], preset: Preset, rng: np.random.Generator) -> Self:
        """With its slope gain and reductions fitted, so that the rest can be reduced as it arrives."""
        encoder = replace(self, slope_gain=_slope_gain(samples)) if self.spec.geometry else self
        session = replace(encoder, transformer=None).session()
        features = list(ordered_map(session, samples))
        widths = {"colour": preset.colour_width, "shape": preset.geometry_width}
        reductions = {
            name: _reduction(np.concatenate([one[name] for one in features]), widths[name], preset.whiten, rng)
            for name in features[0]
        }
        return replace(encoder, reductions=reductions, place_weight=preset.place_weight)

    def session(self) -> Session:
        graph = Graph()
        return Session(graph.serialise(self.freeze(graph, geometry=self.spec.geometry is not None)))

    def freeze(self, graph: Graph, *, geometry: bool) -> dict[str, str]:
        """Adds the inputs, and gives `colour`, and `place`, `shape` and `tokens` where there are any."""
        spec = self.spec
        planes = graph(
            "Transpose",
            graph.input("pixels", np.uint8, [spec.height, spec.width, spec.channels]),
            perm=[2, 0, 1],
        )
        colour = graph.to_float(
            graph("Unsqueeze", graph("Gather", planes, [2, 1, 0] if spec.channels == 3 else [0] * 3), [0])
        )
        pictures = {"colour": colour} | ({"shape": self._normals(graph)} if geometry else {})
        features = {}
        for name, picture in pictures.items():
            features[name] = graph.inline(self.backbones[name], self._resized(graph, picture, self.backbone_size))
            if name in self.reductions:
                features[name] = graph("Gemm", features[name], *self.reductions[name])
        if self.place_weight:
            cells = np.indices(self.grid).reshape(2, -1).T
            places = (cells - cells.mean(0)) * self.place_weight / len(cells) ** 0.5
            features["place"] = graph.exact(places.astype(np.float16).astype(np.float32))  # as training stores them
        if self.transformer:
            height, width = (TOKEN * self.tiles * count for count in self.tile_tokens)
            features["tokens"] = graph.inline(self.transformer, self._resized(graph, colour, (height, width)))
        return features

    def _normals(self, graph: Graph) -> str:
        """Surface normals as a picture, so that a network trained on photographs can read the shape."""
        height = graph("Unsqueeze", graph.input("geometry", np.float32, [self.spec.height, self.spec.width]), [0, 1])
        padded = graph("Pad", height, [0, 0, 1, 1] * 2, mode="edge")
        across, down = (graph("Mul", _sobel(graph, padded, *axes), self.slope_gain / 8) for axes in ((3, 2), (2, 3)))
        squares = graph("Add", graph("Add", graph("Mul", across, across), graph("Mul", down, down)), 1.0)
        up = graph("Div", 127.5, graph("Sqrt", squares))
        return graph("Add", graph("Concat", graph("Mul", across, up), graph("Mul", down, up), up, axis=1), 127.5)

    def _resized(self, graph: Graph, picture: str, size: tuple[int, int]) -> str:
        if size == (self.spec.height, self.spec.width):
            return picture
        return graph("Resize", picture, "", "", [1, 3, *size], mode="linear")


def _sobel(graph: Graph, padded: str, along: int, other: int) -> str:
    """By slices, since ONNX Runtime would widen a convolution's one channel to sixteen."""

    def shifted(values: str, axis: int, by: int) -> str:
        return graph("Slice", values, [by], [by - 2 or MAX_INPUT_SIDE + 2], [axis])

    change = graph("Sub", shifted(padded, along, 2), shifted(padded, along, 0))
    middle = shifted(change, other, 1)
    return graph("Sum", shifted(change, other, 0), middle, middle, shifted(change, other, 2))


def _slope_gain(samples: list[Sample]) -> float:
    """Depth comes without a lateral scale, so slopes are scaled by what is typical of this product."""
    slopes = [np.hypot(*(cv2.filter2D(one["geometry"], -1, kernel) for kernel in (SOBEL, SOBEL.T))) for one in samples]
    # The floor keeps a perfectly flat product from having its rounding errors blown up.
    return 1 / max(float(np.quantile(np.array(slopes)[:, ::3, ::3], 0.9)), 2e-5)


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
