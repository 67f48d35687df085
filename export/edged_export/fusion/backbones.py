"""Pretrained networks, as graphs that give a row of features for each patch or token.

Each takes RGB from 0 to 255, as [1, 3, height, width].
"""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
import onnx
import torch
from scipy.ndimage import correlate
from torch import Tensor, nn

from edged.errors import BadInput
from edged_export.freezing.graph import Graph
from edged_export.fusion import mobile_nets
from edged_export.fusion.mobile_nets import StageOutput
from edged_export.fusion.networks import export, require_same

# Dinomaly's blocks 2 to 9, as two groups of four.
TOKEN_GROUPS = (range(2, 6), range(6, 10))
FINE, COARSE = 8, 16


def patch_network(
    networks: Sequence[Any], size: tuple[int, int], stride: int, *, shallow: bool = False
) -> onnx.ModelProto:
    """Every stage of these convolutional networks at strides 8 and 16, on a grid of `stride`: [patches, channels].

    `shallow` stops at the first stage of stride 16.
    """
    graph = Graph()
    picture, on_grid = graph.input("in", np.float32, [1, 3, *size]), []
    for network in networks:
        stages = _freeze_stages(graph, network, picture, size)
        fine, coarse = ([stage for stage in stages if stage.stride == one] for one in (FINE, COARSE))
        on_grid += [_on_grid(graph, stage, size, stride) for stage in fine + (coarse[:1] if shallow else coarse)]
    rows = graph("Reshape", graph("Concat", *on_grid, axis=1), [-1, size[0] * size[1] // stride**2])
    return graph.model({"out": graph("Transpose", rows)})


def token_network(network: Any, size: tuple[int, int], tiles: int) -> onnx.ModelProto:
    return export(_Tokens(network, tiles), 255 * torch.rand(1, 3, *size))


def _freeze_stages(graph: Graph, network: Any, picture: str, size: tuple[int, int]) -> list[StageOutput]:
    module, example = _Stages(network), 255 * torch.rand(1, 3, *size)
    with torch.no_grad():
        expected = module(example)
    strides = [size[0] // maps.shape[2] for maps in expected]
    if set(strides) != {FINE, COARSE}:
        raise BadInput("--backbone must be a convolutional network with features at strides 8 and 16")
    model = _mobile_net(module, example) if mobile_nets.is_mobile_net(network) else export(module, example)
    outputs = graph.inline_all(model, picture)
    return [
        StageOutput(name, maps.shape[1], stride) for name, maps, stride in zip(outputs, expected, strides, strict=True)
    ]


def _mobile_net(module: _Stages, example: Tensor) -> onnx.ModelProto:
    graph = Graph()
    picture = graph.input("in", np.float32, example.shape)
    normalised = graph("Mul", graph("Sub", picture, module.mean.numpy()), module.scale.numpy())
    stages = mobile_nets.freeze_stages(graph, module.network, normalised, (example.shape[2], example.shape[3]))
    model = graph.model({f"stage {at}": stage.maps for at, stage in enumerate(stages) if stage.stride >= FINE})
    require_same(model, module, example)
    return model


def _on_grid(graph: Graph, stage: StageOutput, size: tuple[int, int], stride: int) -> str:
    """Each patch is also blended with its neighbours."""
    if stride == FINE:
        maps = _blurred(graph, stage, size, taps=[1, 1, 1])
        return maps if stage.stride == FINE else graph("Resize", maps, "", [1.0, 1, 2, 2], mode="linear")
    if stage.stride == FINE:
        quarters = np.full((stage.channels, 1, 2, 2), 0.25)
        stage = StageOutput(
            graph("Conv", stage.maps, quarters, strides=[2, 2], group=stage.channels), stage.channels, COARSE
        )
    return _blurred(graph, stage, size, taps=[1, 2, 1])


def _blurred(graph: Graph, stage: StageOutput, size: tuple[int, int], taps: list[float]) -> str:
    """A weighted mean of each patch's neighbourhood. ONNX Runtime convolves far faster than it pools."""
    kernel = np.outer(taps, taps).astype(np.float32)
    sums = graph("Conv", stage.maps, np.tile(kernel, (stage.channels, 1, 1, 1)), pads=[1] * 4, group=stage.channels)
    weights = correlate(np.ones([side // stage.stride for side in size]), kernel, mode="constant")
    return graph("Mul", sums, 1 / weights)


class _Normalised(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        mean, deviation = (255 * torch.tensor(network.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        self.network, self.mean, self.scale = network, mean, 1 / deviation

    def normalise(self, picture: Tensor) -> Tensor:
        return (picture - self.mean) * self.scale


class _Stages(_Normalised):
    """The maps of the stages at strides 8 and 16."""

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        # MobileNets and EfficientNets have two stages at stride 16, and give the first only when asked.
        can_ask = "extra_blocks" in signature(network.forward_intermediates).parameters
        self.asked = {"extra_blocks": True} if can_ask else {}

    def forward(self, picture: Tensor) -> list[Tensor]:
        stages = self.network.forward_intermediates(self.normalise(picture), intermediates_only=True, **self.asked)
        return [maps for maps in stages if picture.shape[2] in (FINE * maps.shape[2], COARSE * maps.shape[2])]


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
