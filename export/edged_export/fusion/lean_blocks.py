"""MobileNet's blocks, rearranged to give the same result with less traffic through the processor's cache."""

from typing import Any

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

# A block whose widened map has this many values takes its channels a few at a time.
LARGE, CHANNELS_AT_ONCE = 2_000_000, 16


def make_lean(network: nn.Module) -> None:
    """In place, and for inference only. A network without such blocks is left as it is."""
    for stage in list(network.modules()):
        for name, block in stage.named_children():
            if type(block).__name__ == "InvertedResidual" and _is_plain(block):
                setattr(stage, name, _LeanBlock(block))


def _is_plain(block: Any) -> bool:
    layers = block.conv_s2d, block.conv_dw, block.bn1, block.aa
    return (
        list(map(type, layers)) == [type(None), nn.Conv2d, BatchNormAct2d, nn.Identity]
        and (block.conv_pw.groups, block.conv_dw.groups, block.conv_pwl.groups) == (1, block.conv_dw.out_channels, 1)
        and type(block.se).__name__ in ("Identity", "SqueezeExcite")
    )


class _LeanBlock(nn.Module):
    """Widen, convolve each channel alone, perhaps gate, and narrow again."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block
        pairs = (block.conv_pw, block.bn1), (block.conv_dw, block.bn2), (block.conv_pwl, block.bn3)
        # As arrays, so that their slices become constants of the graph.
        self.arrays = [[values.numpy(force=True) for values in fuse_conv_bn_eval(*pair).parameters()] for pair in pairs]

    def forward(self, maps: Tensor) -> Tensor:
        block, width = self.block, self.block.conv_dw.out_channels
        gated = not isinstance(block.se, nn.Identity)
        step = width if gated or width * int(maps.shape[2]) * int(maps.shape[3]) < LARGE else CHANNELS_AT_ONCE
        terms = [maps] * block.has_skip
        for start in range(0, width, step):
            some = slice(start, start + step)
            widen, spread = ([torch.tensor(values[some]) for values in layer] for layer in self.arrays[:2])
            weight, bias = torch.tensor(self.arrays[2][0][:, some]), torch.tensor(self.arrays[2][1] * (start == 0))
            wide, shape = block.bn1.act(functional.conv2d(maps, widen[0], widen[1])), block.conv_dw
            groups = min(step, width - start)
            wide = functional.conv2d(wide, spread[0], spread[1], shape.stride, shape.padding, shape.dilation, groups)
            wide = block.bn2.act(wide)
            if gated:  # the gate scales the next weights, which are far smaller than the map
                se = block.se
                weight = weight * se.gate(se.conv_expand(se.act1(se.conv_reduce(wide.mean((2, 3), keepdim=True)))))
            terms.append(functional.conv2d(wide, weight, bias))
        return sum(terms[1:], terms[0])
