"""What the branches share of torch: pretrained weights, threads, and export to ONNX."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn

from edged.errors import BadInput, EdgedError
from edged.model.session import Session
from edged_export.freezing.graph import OPSET
from edged_export.fusion.lean_blocks import make_lean

logging.getLogger("timm").setLevel(logging.ERROR)
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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
    """A module with one input and one output, made lean, and checked on `example` against what it was."""
    file, module = io.BytesIO(), copy.deepcopy(module).cpu().eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = module(example).numpy()
        make_lean(module)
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
