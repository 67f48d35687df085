"""Pretrained networks, wrapped to give a row of features for each patch or token."""

from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edged.errors import BadInput

# Dinomaly's blocks 2 to 9, as two groups of four.
TOKEN_GROUPS = (range(2, 6), range(6, 10))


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


class Patches(_Normalised):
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


class JoinedPatches(nn.Module):
    """The features of several networks side by side: [patches, channels]."""

    def __init__(self, networks: list[Any], stride: int, *, shallow: bool = False) -> None:
        super().__init__()
        self.each = nn.ModuleList(Patches(network, stride, shallow=shallow) for network in networks)

    def forward(self, picture: Tensor) -> Tensor:
        return torch.cat([patches(picture) for patches in self.each], 1)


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


class Tokens(_Normalised):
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
