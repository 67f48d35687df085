"""What the branches share of torch: pretrained weights, small networks, and export to ONNX."""

import io
import logging
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn

from edged.errors import BadInput, EdgedError
from edged.model.session import Session
from edged_export.freezing.graph import OPSET, Graph

logging.getLogger("timm").setLevel(logging.ERROR)
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def pretrained(name: str, folder: Path | None, **settings: Any) -> Any:
    if not timm.is_model(name):
        raise BadInput(f"--backbone {name}: timm has no such network; try resnet18.tv_in1k")
    if folder:
        if not (file := folder / f"{name}.safetensors").is_file():
            raise BadInput(f"--weights: {file} is missing; it is model.safetensors from huggingface.co/timm/{name}")
        settings["pretrained_cfg_overlay"] = {"file": str(file)}
    try:
        return timm.create_model(name, pretrained=True, **settings).eval()
    except Exception as error:  # the hub client, safetensors and timm each have their own errors
        advice = "" if folder else f". With no internet, put {name}.safetensors in a folder and give it as --weights"
        raise EdgedError(f"cannot load the weights of {name}: {str(error)[:200]}{advice}") from None


def export(module: nn.Module, example: Tensor) -> onnx.ModelProto:
    """A module with one input and one output, checked against torch on `example`."""
    file, module = io.BytesIO(), module.cpu().eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = module(example).numpy()
        # The tracing exporter takes a second where the newer one takes fifteen.
        torch.onnx.export(
            module,
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["in"],
            output_names=["out"],
            opset_version=OPSET,
            dynamo=False,
        )
    frozen = Session(file.getvalue())({"in": example.numpy()})["out"]
    if not np.abs(frozen - expected).max() <= 2e-3 * np.abs(expected).max():
        raise EdgedError(f"export failed: the graph of {type(module).__name__} disagrees with torch")
    return onnx.load_from_string(file.getvalue())


def perceptron(widths: Sequence[int], dropout: float = 0) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(nn.Dropout(dropout), *layers[:-1])


def freeze_perceptron(graph: Graph, network: nn.Sequential, rows: str) -> str:
    for layer in network:
        if isinstance(layer, nn.Linear):
            rows = graph("Gemm", rows, layer.weight.numpy(force=True), layer.bias.numpy(force=True), transB=1)
        elif isinstance(layer, nn.ReLU):
            rows = graph("Relu", rows)
    return rows


def optimise(network: nn.Module, loss: Callable[[], Tensor], steps: int, decay: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # these steps are too small to share out
    try:
        for _ in range(steps):
            optimiser.zero_grad()
            loss().backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
    finally:
        torch.set_num_threads(threads)
    network.cpu().eval()


def batch(rows: Tensor, size: int) -> Tensor:
    return rows[torch.randint(len(rows), (size,), device=rows.device)]
