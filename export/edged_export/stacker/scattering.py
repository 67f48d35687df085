"""Kymatio's second-order 2D scattering transform, as ONNX convolutions.

Kymatio multiplies spectra on a reflect-padded torus. The same filters are short in space, so here
they are strided convolutions on that torus, cut off where their tails stop mattering.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from kymatio.scattering2d.filter_bank import filter_bank
from kymatio.scattering2d.utils import compute_padding

from edged.arrays import Array
from edged_export.freezing.graph import Graph

# The share of a wavelet's absolute mass that may be cut off along each axis.
TAIL = 0.004
# ONNX Runtime convolves 16 output channels at once, used or not.
LANES = 16


@dataclass(frozen=True)
class Scattering:
    height: int
    width: int
    scales: int  # Kymatio's J
    angles: int  # Kymatio's L
    second_order_from: int = 0
    """Second-order paths that begin at a finer scale than this are left out."""

    @property
    def grid(self) -> tuple[int, int]:
        return self.height >> self.scales, self.width >> self.scales

    def freeze(self, graph: Graph, picture: str) -> str:
        """float32 [height, width] -> [paths, grid cells], with the paths in Kymatio's order."""
        rows, columns = self._padded(0)
        top, left = (rows - self.height) // 2, (columns - self.width) // 2
        margins = [top, left, rows - self.height - top, columns - self.width - left]
        padded = graph("Pad", picture, margins, mode="reflect")
        zeroth = [self._average(graph, padded, level=0, phases=1)]
        first, second = [], []
        for j1 in range(self.scales):
            modulus = self._modulus(graph, padded, level=0, scale=j1)
            first.append(self._average(graph, modulus, j1, self._phases))
            if j1 < self.second_order_from:
                continue
            maps = self._interleave(graph, modulus, j1)
            deeper = [
                self._average(graph, self._modulus(graph, maps, j1, j2), j2, self._phases)
                for j2 in range(j1 + 1, self.scales)
            ]
            if deeper:
                by_angle = [graph("Reshape", part, [self.angles, -1]) for part in deeper]
                second.append(graph("Concat", *by_angle, axis=1))
        cells = self.grid[0] * self.grid[1]
        parts = [graph("Reshape", part, [-1, cells]) for part in zeroth + first + second]
        return graph("Concat", *parts, axis=0)

    @property
    def _phases(self) -> int:
        """With few angles, the spare lanes compute the next output row in the same pass."""
        return 2 if 4 * self.angles <= LANES else 1

    def _padded(self, level: int) -> tuple[int, int]:
        rows, columns = compute_padding(self.height, self.width, self.scales)
        return rows >> level, columns >> level

    def _modulus(self, graph: Graph, maps: str, level: int, scale: int) -> str:
        """|maps * wavelet| at `scale`, as [maps, angles, phases, rows / phases, columns]."""
        wavelets = _truncated([w["levels"][level] for w in _filters(self)["psi"] if w["j"] == scale])
        stride, size = 1 << (scale - level), wavelets.shape[-1]
        kernel = np.zeros((2, self.angles, self._phases, size + stride * (self._phases - 1), size))
        for phase in range(self._phases):
            kernel[:, :, phase, phase * stride : phase * stride + size] = wavelets.real, wavelets.imag
        maps = graph("Reshape", maps, [-1, 1, *self._padded(level)])
        torus = graph("Pad", maps, [0, 0, size // 2, size // 2] * 2, mode="wrap")
        kernel = kernel.reshape(-1, 1, *kernel.shape[-2:])
        response = graph("Conv", torus, kernel, strides=[stride * self._phases, stride])
        # Adding the real and imaginary squares by a convolution keeps the maps in ONNX Runtime's own fast layout.
        pairs = np.tile(np.eye(len(kernel) // 2), 2)[..., None, None]
        return graph("Sqrt", graph("Conv", graph("Mul", response, response), pairs))

    def _interleave(self, graph: Graph, modulus: str, level: int) -> str:
        rows, columns = self._padded(level)
        by_phase = graph("Reshape", modulus, [-1, self._phases, rows // self._phases, columns])
        return graph("Transpose", by_phase, perm=[0, 2, 1, 3])

    def _average(self, graph: Graph, maps: str, level: int, phases: int) -> str:
        """The low-pass filter, subsampling and unpadding. The filter is separable."""
        rows, columns = self._padded(level)
        spectrum = _filters(self)["phi"]["levels"][level]
        stride = 1 << (self.scales - level)
        down = _sampled_circulant(spectrum[:, 0] / spectrum[0, 0], stride)
        down = down[:, np.arange(rows).reshape(-1, phases).T.ravel()]
        across = _sampled_circulant(spectrum[0], stride)
        narrowed = graph("MatMul", graph("Reshape", maps, [-1, columns]), across.T)
        return graph("MatMul", down, graph("Reshape", narrowed, [-1, rows, len(across)]))


@cache
def _filters(scattering: Scattering) -> dict[str, Any]:
    return dict(filter_bank(*scattering._padded(0), scattering.scales, scattering.angles))


def _sampled_circulant(spectrum: Array, stride: int) -> Array:
    taps = np.fft.ifft(spectrum).real
    return np.stack([np.roll(taps, at) for at in range(stride, len(taps) - stride, stride)])


def _truncated(spectra: list[Array]) -> Array:
    """Complex correlation kernels [angles, size, size] for the wavelets with these spectra."""
    full = np.fft.fftshift(np.fft.ifft2(np.array(spectra, np.float64)), axes=(1, 2))
    row, column = full.shape[1] // 2, full.shape[2] // 2
    for radius in range(1, min(row, column)):
        kept = full[:, row - radius : row + radius + 1, column - radius : column + radius + 1]
        if (np.abs(kept).sum((1, 2)) >= (1 - 2 * TAIL) * np.abs(full).sum((1, 2))).all():
            break
    # Cutting the tails must not let brightness leak in: restore the sum.
    envelope = np.abs(kept) / np.abs(kept).sum((1, 2), keepdims=True)
    kept = kept + envelope * (full.sum((1, 2), keepdims=True) - kept.sum((1, 2), keepdims=True))
    return np.asarray(kept[:, ::-1, ::-1])
