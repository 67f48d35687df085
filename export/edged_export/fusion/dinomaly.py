"""Dinomaly: a decoder learns to rebuild a frozen transformer's tokens of good parts, and fails on defects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.encoders import Encoder
from edged_export.fusion.networks import device, export
from edged_export.progress import progress

BLOCKS, HEAD_WIDTH, DROPOUT = 8, 64, 0.2
# Well-rebuilt tokens get a tenth of their gradient; their share rises to 90% over 1,000 steps.
EASY_SHARE, EASY_RAMP, EASY_GRADIENT = 0.9, 1000, 0.1
# Linear attention only averages over tokens, so on a CPU a sample of each picture's tokens stands in for all.
CPU_BATCH, CPU_TOKENS, GPU_BATCH = 8, 128, 16
LEARNING_RATE, WARM_UP = 1e-3, 50


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // HEAD_WIDTH
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.attend(tokens).reshape(len(tokens), -1, 3, self.heads, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        query, key, value = functional.elu(projected[0]) + 1, functional.elu(projected[1]) + 1, projected[2]
        attended = query @ (key.transpose(2, 3) @ value) / (query @ key.sum(2)[..., None] + 1e-6)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mix(tokens)  # type: ignore[no-any-return]


class _Decoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        noise = nn.Dropout(DROPOUT)
        self.bottleneck = nn.Sequential(
            noise, nn.Linear(width, 4 * width), nn.GELU(), noise, nn.Linear(4 * width, width), noise
        )
        self.blocks = nn.ModuleList(_Block(width) for _ in range(BLOCKS))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.01, a=-0.03, b=0.03)
                nn.init.zeros_(layer.bias)

    def rebuild(self, groups: Tensor) -> list[tuple[Tensor, Tensor]]:
        """(rebuilt, true) for each group. The decoder's last blocks rebuild the encoder's first."""
        shallow, deep = groups[..., : self.width], groups[..., self.width :]
        tokens, layers = self.bottleneck((shallow + deep) / 2), []
        for block in self.blocks:
            layers.append(tokens := block(tokens))
        return [
            (torch.stack(layers[BLOCKS // 2 :]).mean(0), shallow),
            (torch.stack(layers[: BLOCKS // 2]).mean(0), deep),
        ]

    def forward(self, groups: Tensor) -> Tensor:
        first, second = (functional.cosine_similarity(*pair, dim=2) for pair in self.rebuild(groups))
        return 1 - (first + second) / 2


@dataclass(frozen=True)
class Dinomaly:
    decoder: onnx.ModelProto
    encoder: Encoder

    @classmethod
    def fit(cls, tokens: Array, encoder: Encoder, steps: int) -> Self:
        """`tokens` is [parts, tiles, tokens, 2 × width]."""
        tiles, where = torch.from_numpy(tokens).flatten(0, 1), device()
        on_cpu = where.type == "cpu"
        decoder = _Decoder(tiles.shape[2] // 2).to(where)
        optimiser = torch.optim.AdamW(decoder.parameters(), LEARNING_RATE, weight_decay=1e-4, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / WARM_UP, 0.55 + 0.45 * np.cos(np.pi * step / steps))
        )
        cpu_has_halves = torch.cpu.get_capabilities().get("avx512_bf16", False)
        fast_halves = cpu_has_halves if on_cpu else torch.cuda.is_bf16_supported()
        for step in progress(range(steps), "Training Dinomaly", steps):
            pictures = torch.randint(len(tiles), (CPU_BATCH if on_cpu else GPU_BATCH, 1))
            chosen = torch.rand(len(pictures), tiles.shape[1]).argsort(1)[:, : CPU_TOKENS if on_cpu else None]
            with torch.autocast(where.type, torch.bfloat16, enabled=fast_halves):
                pairs = decoder.rebuild(tiles[pictures, chosen].to(where).float())
            easy_share = EASY_SHARE * min(1, step / EASY_RAMP)
            optimiser.zero_grad()
            torch.stack([_loss(rebuilt.float(), true, easy_share) for rebuilt, true in pairs]).mean().backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(decoder.parameters(), 0.1)
            optimiser.step()
            schedule.step()
        return cls(export(decoder, torch.from_numpy(tokens[0]).float()), encoder)

    def freeze(self, graph: Graph, features: dict[str, str]) -> dict[str, str]:
        tiles, (rows, columns) = self.encoder.tiles, self.encoder.tile_tokens
        distances = graph("Reshape", graph.inline(self.decoder, features["tokens"]), [tiles, tiles, rows, columns])
        whole = graph(
            "Reshape", graph("Transpose", distances, perm=[0, 2, 1, 3]), [1, 1, tiles * rows, tiles * columns]
        )
        on_grid = graph("Resize", whole, "", "", [1, 1, *self.encoder.grid], mode="linear", antialias=1)
        return {"auxiliary": graph("Reshape", on_grid, [-1])}


def _loss(rebuilt: Tensor, true: Tensor, easy_share: float) -> Tensor:
    distances = 1 - functional.cosine_similarity(rebuilt.detach(), true, dim=2)
    gradient = torch.where(distances < distances.quantile(easy_share), EASY_GRADIENT, 1.0)[..., None]
    rebuilt = gradient * rebuilt + (1 - gradient) * rebuilt.detach()
    return 1 - functional.cosine_similarity(rebuilt.flatten(1), true.flatten(1)).mean()
