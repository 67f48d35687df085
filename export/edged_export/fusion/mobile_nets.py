"""MobileNets and EfficientNets as graph nodes.

Their few kinds of block are written out here. That saves the wait for torch's exporter, and lets each block be arranged
for less traffic through the processor's cache.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from timm.layers.norm_act import BatchNormAct2d
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from edged.arrays import Array
from edged_export.freezing.graph import Graph

# A block whose widened map has this many values takes its channels a few at a time.
LARGE, CHANNELS_AT_ONCE = 1_000_000, 16
ACTIVATIONS = {nn.ReLU: "Relu", nn.Hardswish: "HardSwish", nn.Sigmoid: "Sigmoid"}
PLAIN_LAYERS = (*ACTIVATIONS, nn.SiLU, nn.Hardsigmoid, nn.Identity, nn.Sequential, nn.Conv2d, BatchNormAct2d)
PLAIN_BLOCKS = ("DepthwiseSeparableConv", "InvertedResidual", "SqueezeExcite")
COARSEST_STRIDE = 16


class StageOutput(NamedTuple):
    maps: str
    """[1, channels, rows, columns]"""
    channels: int
    stride: int


class _Convolution(NamedTuple):
    kernel: Array
    bias: Array
    stride: int = 1

    @classmethod
    def of(cls, layer: nn.Conv2d, norm: BatchNormAct2d | None = None) -> Self:
        kernel, bias = (fuse_conv_bn_eval(layer, norm) if norm else layer).parameters()
        return cls(kernel.numpy(force=True), bias.numpy(force=True), layer.stride[0])

    def for_outputs(self, channels: slice) -> Self:
        return self._replace(kernel=self.kernel[channels], bias=self.bias[channels])

    def freeze(self, graph: Graph, maps: str, *, each_channel_alone: bool = False) -> str:
        groups, pads = len(self.bias) if each_channel_alone else 1, [self.kernel.shape[2] // 2] * 4
        return graph("Conv", maps, self.kernel, self.bias, strides=[self.stride] * 2, pads=pads, group=groups)


def is_mobile_net(network: Any) -> bool:
    """Is it made only of what this module knows?"""
    if type(network).__name__ not in ("MobileNetV3", "EfficientNet"):
        return False
    parts = [network.conv_stem, network.bn1, *_used_stages(network)]
    return all(_is_plain(layer) for part in parts for layer in part.modules())


def freeze_stages(graph: Graph, network: Any, picture: str, size: tuple[int, int]) -> list[StageOutput]:
    """What each stage gives for a normalised picture [1, 3, *size]."""
    stem = _Convolution.of(network.conv_stem, network.bn1)
    maps, stride = _activated(graph, network.bn1.act, stem.freeze(graph, picture)), stem.stride
    stages = []
    for blocks in _used_stages(network):
        for block in blocks:
            maps, channels = _freeze_block(graph, block, maps, pixels=size[0] * size[1] // stride**2)
            stride *= block.conv_dw.stride[0]
        stages.append(StageOutput(maps, channels, stride))
    return stages


def _used_stages(network: Any) -> Iterator[Any]:
    stride = network.conv_stem.stride[0]
    for blocks in network.blocks:
        stride *= max(layer.stride[0] for layer in blocks.modules() if isinstance(layer, nn.Conv2d))
        if stride > COARSEST_STRIDE:
            return
        yield blocks


def _is_plain(layer: Any) -> bool:
    if type(layer) is nn.Conv2d:
        is_centred = layer.padding == tuple(side // 2 for side in layer.kernel_size) and layer.dilation == (1, 1)
        return is_centred and layer.groups in (1, layer.in_channels)
    if type(layer).__name__ in PLAIN_BLOCKS:
        return getattr(layer, "conv_s2d", None) is None
    return type(layer) in PLAIN_LAYERS


def _freeze_block(graph: Graph, block: Any, maps: str, pixels: int) -> tuple[str, int]:
    """Perhaps widen, convolve each channel alone, perhaps gate, and narrow. Also gives the number of channels."""
    widens, gates = hasattr(block, "conv_pwl"), not isinstance(block.se, nn.Identity)
    spread_norm, narrow_norm = (block.bn2, block.bn3) if widens else (block.bn1, block.bn2)
    spread = _Convolution.of(block.conv_dw, spread_norm)
    narrow = _Convolution.of(block.conv_pwl if widens else block.conv_pw, narrow_norm)
    width = len(spread.bias)
    step = CHANNELS_AT_ONCE if width * pixels >= LARGE and widens and not gates else width
    total = maps if block.has_skip else None
    for start in range(0, width, step):
        channels, wide = slice(start, start + step), maps
        if widens:
            widen = _Convolution.of(block.conv_pw, block.bn1).for_outputs(channels)
            wide = _activated(graph, block.bn1.act, widen.freeze(graph, maps))
        wide = spread.for_outputs(channels).freeze(graph, wide, each_channel_alone=True)
        wide = _activated(graph, spread_norm.act, wide)
        kernel = graph.exact(narrow.kernel[:, channels])
        if gates:  # the gate scales the next weights, which are far smaller than the map
            kernel = graph("Mul", kernel, _freeze_gate(graph, block.se, wide))
        bias = narrow.bias if start == 0 else np.zeros_like(narrow.bias)
        term = _activated(graph, narrow_norm.act, graph("Conv", wide, kernel, bias))
        total = term if total is None else graph("Add", total, term)
    assert total
    return total, len(narrow.bias)


def _freeze_gate(graph: Graph, gate: Any, maps: str) -> str:
    """Squeeze and excitation: a factor for each channel, from the means of them all."""
    means = graph("ReduceMean", maps, [2, 3])
    squeezed = _activated(graph, gate.act1, _Convolution.of(gate.conv_reduce).freeze(graph, means))
    return _activated(graph, gate.gate, _Convolution.of(gate.conv_expand).freeze(graph, squeezed))


def _activated(graph: Graph, activation: nn.Module, values: str) -> str:
    match activation:
        case nn.Identity():
            return values
        case nn.SiLU():
            return graph("Mul", values, graph("Sigmoid", values))
        case nn.Hardsigmoid():
            return graph("HardSigmoid", values, alpha=1 / 6, beta=0.5)
        case _:
            return graph(ACTIVATIONS[type(activation)], values)
