"""MobileNet's blocks, rearranged to give the same result with less traffic through the processor's cache."""

from typing import Any, NamedTuple, Self

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from edged.arrays import Array

# A block whose widened map has this many values takes its channels a few at a time.
LARGE, CHANNELS_AT_ONCE = 2_000_000, 16


def make_lean(network: nn.Module) -> None:
    """In place, and for inference only. A network without such blocks is left as it is."""
    for stage in list(network.modules()):
        for name, block in stage.named_children():
            if type(block).__name__ == "InvertedResidual" and _is_plain(block):
                setattr(stage, name, _LeanBlock(block))


def _is_plain(block: Any) -> bool:
    convolutions = block.conv_pw, block.conv_dw, block.conv_pwl
    return (
        all(type(one) is nn.Conv2d for one in convolutions)
        and [one.groups for one in convolutions] == [1, block.conv_dw.out_channels, 1]
        and (block.conv_s2d, type(block.bn1), type(block.aa)) == (None, BatchNormAct2d, nn.Identity)
        and type(block.se).__name__ in ("Identity", "SqueezeExcite")
    )


class _Weights(NamedTuple):
    """Of a convolution with its batch norm. Arrays, so that their slices become constants of the graph."""

    kernel: Array
    bias: Array

    @classmethod
    def of(cls, convolution: nn.Conv2d, norm: BatchNormAct2d) -> Self:
        return cls(*(values.numpy(force=True) for values in fuse_conv_bn_eval(convolution, norm).parameters()))

    def for_outputs(self, channels: slice) -> tuple[Tensor, Tensor]:
        return torch.tensor(self.kernel[channels]), torch.tensor(self.bias[channels])

    def for_inputs(self, channels: slice) -> tuple[Tensor, Tensor]:
        """The results are summed, so only the first slice has the bias."""
        return torch.tensor(self.kernel[:, channels]), torch.tensor(self.bias * (channels.start == 0))


class _LeanBlock(nn.Module):
    """Widen, convolve each channel alone, perhaps gate, and narrow again."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block, self.gated = block, not isinstance(block.se, nn.Identity)
        self.widen = _Weights.of(block.conv_pw, block.bn1)
        self.spread = _Weights.of(block.conv_dw, block.bn2)
        self.narrow = _Weights.of(block.conv_pwl, block.bn3)

    def forward(self, maps: Tensor) -> Tensor:
        width = len(self.widen.bias)
        large = width * int(maps.shape[2]) * int(maps.shape[3]) >= LARGE
        step = CHANNELS_AT_ONCE if large and not self.gated else width
        terms = [maps] if self.block.has_skip else []
        terms += [self._through(maps, slice(start, start + step)) for start in range(0, width, step)]
        return sum(terms[1:], terms[0])

    def _through(self, maps: Tensor, channels: slice) -> Tensor:
        block, like, groups = self.block, self.block.conv_dw, len(self.spread.bias[channels])
        wide = block.bn1.act(functional.conv2d(maps, *self.widen.for_outputs(channels)))
        wide = functional.conv2d(
            wide, *self.spread.for_outputs(channels), like.stride, like.padding, like.dilation, groups
        )
        wide, (kernel, bias) = block.bn2.act(wide), self.narrow.for_inputs(channels)
        if self.gated:  # the gate scales the next weights, which are far smaller than the map
            se = block.se
            kernel = kernel * se.gate(se.conv_expand(se.act1(se.conv_reduce(wide.mean((2, 3), keepdim=True)))))
        return functional.conv2d(wide, kernel, bias)
