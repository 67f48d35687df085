"""What the branches share of torch: pretrained weights, threads, and export to ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn

from edged.errors import BadInput, EdgedError
from edged.model.session import Session
from edged_export.freezing.graph import OPSET

for library in ("huggingface_hub", "onnxscript", "timm", "torch.onnx"):
    logging.getLogger(library).setLevel(logging.ERROR)
# The hub's client fails to connect if it is set to wait for weeks, which is more than epoll takes.
LONGEST_HUB_WAIT_S = 86_400
huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = min(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, LONGEST_HUB_WAIT_S)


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
    elif isinstance(cached := huggingface_hub.try_to_load_from_cache(f"timm/{name}", "model.safetensors"), str):
        settings["pretrained_cfg_overlay"] = {"file": cached}  # timm would ask the hub every time
    try:
        return timm.create_model(name, pretrained=True, **settings).eval()
    except Exception as error:  # the hub client, safetensors and timm each have their own errors
        advice = "" if folder else f". With no internet, put {name}.safetensors in a folder and give it as --weights"
        raise EdgedError(f"cannot load the weights of {name}: {str(error)[:200]}{advice}") from None


def export(module: nn.Module, example: Tensor) -> onnx.ModelProto:
    """A module with one input, checked on `example`."""
    module = module.cpu().eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(module, (example,), input_names=["in"], opset_version=OPSET, verbose=False)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    require_same(model, module, example)
    return model


def require_same(model: onnx.ModelProto, module: nn.Module, example: Tensor) -> None:
    """The module gives a tensor, or a list of them."""
    with torch.no_grad():
        expected = module(example)
    frozen = Session(model.SerializeToString())({"in": example.numpy()}).values()
    for ours, theirs in zip(frozen, expected if isinstance(expected, list) else [expected], strict=True):
        if not np.abs(ours - theirs.numpy()).max() <= 2e-3 * theirs.abs().max():
            raise EdgedError("export failed: the graph of a network disagrees with torch")
