"""The small networks that branches train: the critic and the cross-modal mappers.

Several are trained at once on separate threads, so all their luck comes from the generator given.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.fusion.networks import device

Perceptron = nn.Sequential

CRITIC_STEPS, MAPPER_STEPS = 600, 400
# Of each of the critic's batches.
DEFECTS, HARDEST, ORDINARY = 192, 144, 432
DROPOUT, DROPOUT_MASKS = 0.25, 4096
LENGTH_SCALE = 0.25
RATE = 4.5e-3


def fit_critic(good: Array, defects: Array, rng: np.random.Generator) -> Perceptron:
    """It sees only residuals, never the features, so it cannot learn the synthetic defects by heart."""
    rows = np.concatenate([good, defects])
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows = np.c_[rows, LENGTH_SCALE * lengths]
    # A picture's score is its worst patch, so the good patches that the bank explains worst matter most.
    hardest = np.argsort(-lengths[: len(good)])[: len(good) // 20 + 1]
    steps = min(CRITIC_STEPS, 100 + len(defects) // 6)
    batches = np.c_[
        rng.integers(len(good), len(rows), (steps, DEFECTS)),
        rng.choice(hardest, (steps, HARDEST)),
        rng.integers(len(good), size=(steps, ORDINARY)),
    ]
    size = batches.shape[1]
    # Drawing a mask takes longer than the rest of a step, so each step takes its own from a stock.
    masks = _tensor((rng.random((DROPOUT_MASKS + size, rows.shape[1])) >= DROPOUT) / (1 - DROPOUT))
    inputs, targets = _tensor(rows), _tensor(0.98 * (np.arange(size) < DEFECTS))
    critic = _perceptron([rows.shape[1], 128, 64, 1], rng)

    def loss(batch: Tensor) -> Tensor:
        kept = masks[rng.integers(DROPOUT_MASKS) :][:size]
        return functional.binary_cross_entropy_with_logits(critic(inputs.index_select(0, batch) * kept)[:, 0], targets)

    return _optimised(critic, loss, batches, decay=0.1)


def freeze_critic(graph: Graph, critic: Perceptron, residuals: str, lengths: str) -> str:
    """Never negative: a real defect that is unlike the synthetic ones must not be argued away."""
    rows = graph("Concat", residuals, graph("Unsqueeze", graph("Mul", lengths, LENGTH_SCALE), [1]), axis=1)
    return graph("Softplus", graph("Reshape", freeze_perceptron(graph, critic, rows), [-1]))


def fit_mapper(source: Array, target: Array, rng: np.random.Generator) -> Perceptron:
    """From the direction of a row of `source` to that of its `target`."""
    given, wanted = (functional.normalize(_tensor(rows)) for rows in (source, target))
    hidden = (source.shape[1] + target.shape[1]) * 2 // 3
    mapper = _perceptron([source.shape[1], hidden, hidden, target.shape[1]], rng)

    def loss(batch: Tensor) -> Tensor:
        return 1 - functional.cosine_similarity(mapper(given[batch]), wanted[batch]).mean()

    return _optimised(mapper, loss, rng.integers(len(source), size=(MAPPER_STEPS, 256)), decay=0.01)


def freeze_perceptron(graph: Graph, network: Perceptron, rows: str) -> str:
    for layer in network:
        if isinstance(layer, nn.Linear):
            rows = graph("Gemm", rows, layer.weight.numpy(force=True), layer.bias.numpy(force=True), transB=1)
        else:
            rows = graph("Relu", rows)
    return rows


def _tensor(values: Array) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device())


def _perceptron(widths: Sequence[int], rng: np.random.Generator) -> Perceptron:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += nn.Linear(inputs, outputs, device=device()), nn.ReLU()
        for values in layers[-2].parameters():
            values.data = _tensor(rng.uniform(-1, 1, values.shape) / inputs**0.5)
    return nn.Sequential(*layers[:-1])


def _optimised(network: Perceptron, loss: Callable[[Tensor], Tensor], batches: Array, decay: float) -> Perceptron:
    """`batches` holds each step's row numbers."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=len(batches))
    for batch in torch.as_tensor(batches, device=device()):
        optimiser.zero_grad()
        loss(batch).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
    return network.cpu().eval()
