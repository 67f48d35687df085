"""Narrows a MobileNet for one product, so that it gives almost the same features in less time.

A block widens its maps, filters each channel, and sums the channels again. On pictures of one product many of those
channels tell nothing that the others do not. They are dropped, and the sum is fitted again by least squares.
"""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edged.arrays import Array
from edged_export.fusion.backbones import Normalised
from edged_export.fusion.mobile_nets import used_stages

# Blocks that widen their maps this many times keep this share of their channels. The others have few to spare.
WIDENING, KEPT_SHARE = 6, 5 / 8
# ONNX Runtime works on this many channels at once.
LANES = 16
RIDGE = 1e-4
PICTURES_AT_ONCE = 4


@torch.no_grad()
def narrowed(network: Any, pictures: Array) -> Any:
    """A narrower copy that imitates `network` on `pictures`, which are uint8 RGB [count, height, width, 3]."""
    student = copy.deepcopy(network)
    normalised = Normalised(network).normalise(torch.from_numpy(pictures).permute(0, 3, 1, 2))
    stem = nn.Sequential(network.conv_stem, network.bn1)
    original_maps = student_maps = _run(stem, normalised)
    has_changed = False
    for original_block, block in zip(_blocks(network), _blocks(student), strict=True):
        original_maps = _run(original_block, original_maps)
        if hasattr(block, "conv_pwl") and block.conv_pw.out_channels >= WIDENING * block.conv_pw.in_channels:
            # It aims at the original's output, and so also makes up for the errors of the blocks before it.
            _narrow(block, student_maps, original_maps)
            has_changed = True
        student_maps = _run(block, student_maps) if has_changed else original_maps
    return student


def _blocks(network: Any) -> list[Any]:
    return [block for stage in used_stages(network) for block in stage]


def _run(layers: nn.Module, maps: Tensor) -> Tensor:
    return torch.cat([layers(some) for some in torch.split(maps, PICTURES_AT_ONCE)])


def _narrow(block: Any, given: Tensor, wanted: Tensor) -> None:
    """Changes the block. It is to make about `wanted` from `given`."""
    filters = nn.Sequential(block.conv_pw, block.bn1, block.conv_dw, block.bn2)
    wide, sums = _run(filters, given), _rows(wanted - given if block.has_skip else wanted)
    count = LANES * math.ceil(KEPT_SHARE * wide.shape[1] / LANES)
    kept = _most_useful(_rows(_run(block.se, wide)).numpy(), sums.numpy(), count)
    for layer in filters:
        _keep_outputs(layer, kept)
    block.conv_dw.in_channels = block.conv_dw.groups = count
    narrow = wide[:, kept]
    if not isinstance(gate := block.se, nn.Identity):
        _refit(gate.conv_reduce, _rows(narrow), _rows(_run(gate.conv_reduce, wide)))
        _keep_outputs(gate.conv_expand, kept)
    _refit(block.conv_pwl, _rows(_run(block.se, narrow)), sums)
    block.bn3.reset_parameters()  # the fitted sum needs no scaling


def _rows(maps: Tensor) -> Tensor:
    """[places, channels]"""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def _most_useful(inputs: Array, outputs: Array, count: int) -> list[int]:
    """Columns of `inputs`. Each in turn is the one that explains most of what is still unexplained in `outputs`."""
    inputs = inputs - inputs.mean(0)
    covariance, unexplained = (inputs.T @ inputs).astype(np.float64), (inputs.T @ outputs).astype(np.float64)
    # A column's variance counts only as far as the chosen columns do not have it too.
    variances = covariance.diagonal() + RIDGE * covariance.diagonal().mean()
    factors, chosen = np.zeros((count, len(covariance))), list[int]()
    for step in range(count):
        gains = np.square(unexplained).sum(1) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        deviation = math.sqrt(variances[best])
        factors[step] = (covariance[best] - factors[:step, best] @ factors[:step]) / deviation
        unexplained -= np.outer(factors[step], unexplained[best] / deviation)
        variances = np.maximum(variances - np.square(factors[step]), 1e-12)
    return sorted(chosen)


def _keep_outputs(layer: nn.Module, kept: list[int]) -> None:
    for values in (*layer.parameters(), *layer.buffers()):
        if values.ndim:
            values.data = values[kept]


def _refit(layer: nn.Conv2d, inputs: Tensor, outputs: Tensor) -> None:
    """Makes a 1 × 1 convolution give about `outputs` for `inputs`, by ridge regression."""
    centred = inputs - inputs.mean(0)
    covariance = (centred.T @ centred).double()
    covariance += RIDGE * covariance.diagonal().mean() * torch.eye(len(covariance))
    weights = torch.linalg.solve(covariance, (centred.T @ outputs).double()).float()
    layer.weight = nn.Parameter(weights.T[..., None, None].contiguous())
    layer.bias = nn.Parameter(outputs.mean(0) - inputs.mean(0) @ weights)
