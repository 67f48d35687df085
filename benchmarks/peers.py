"""Times anomalib's models. Runs in the peers' own environment, on one core, and prints JSON.

    python benchmarks/peers.py TRAIN_FOLDER WORK_FOLDER

Each model has anomalib's default settings at 256 px. Only the graph is timed: no file reading and no
resizing, which edged's side does include.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CI"] = "true"  # OpenVINO sends no telemetry under CI

import cv2
import numpy as np
import onnxruntime
import openvino
import torch
from anomalib.models.components import KCenterGreedy
from anomalib.models.image.efficient_ad.torch_model import EfficientAdModel
from anomalib.models.image.padim.torch_model import PadimModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel

SIDE, BANK_SHARE, TIMED_PICKS = 256, 0.1, 100


class ScoreAndMap(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, picture):
        result = self.model(picture)
        return result.pred_score, result.anomaly_map


def load(path):
    rgb = cv2.resize(cv2.imread(str(path))[..., ::-1], (SIDE, SIDE), interpolation=cv2.INTER_AREA) / 255
    return torch.tensor((rgb - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)[None]


def fit_patchcore(pictures):
    """The search costs the same whichever patches are in the bank, so it holds a random 10%."""
    model = PatchcoreModel(["layer2", "layer3"]).train()
    started = time.perf_counter()
    for picture in pictures:
        model(picture)
    patches = torch.vstack(model.embedding_store)
    model.embedding_store.clear()
    sampler = KCenterGreedy(patches, BANK_SHARE)
    sampler.model.fit(patches)
    sampler.features = sampler.model.transform(patches)
    preparing = time.perf_counter() - started
    for pick in range(TIMED_PICKS):
        sampler.update_distances(pick)
        sampler.get_new_idx()
    picking = (time.perf_counter() - started - preparing) / TIMED_PICKS * sampler.coreset_size
    model.memory_bank = patches[torch.randperm(len(patches))[: sampler.coreset_size]].clone()
    return model, preparing + picking


def fit_padim(pictures):
    model = PadimModel().train()
    for picture in pictures:
        model(picture)
    model.fit()
    return model


def median_ms(run, repeats):
    times = []
    for _ in range(repeats + 2):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[2:]))


def time_graph(path, picture):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    times = {"ONNX Runtime": median_ms(lambda: session.run(None, {"in": picture}), 12)}
    # Left alone, OpenVINO drops to bfloat16 on a processor that has it.
    for label, settings in {"OpenVINO": {}, "OpenVINO float32": {"INFERENCE_PRECISION_HINT": "f32"}}.items():
        compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": 1, **settings})
        times[label] = median_ms(lambda compiled=compiled: compiled(picture), 12)
    return times


@torch.no_grad()
def main():
    warnings.simplefilter("ignore")
    work = Path(sys.argv[2])
    graphs = {name: work / f"{name}.onnx" for name in ("PatchCore", "PaDiM", "EfficientAD-S")}
    pictures = [load(path) for path in sorted(Path(sys.argv[1]).iterdir())]
    patchcore, fit_seconds = fit_patchcore(pictures)
    for path, model in zip(graphs.values(), (patchcore, fit_padim(pictures), EfficientAdModel()), strict=True):
        torch.onnx.export(ScoreAndMap(model).eval(), (pictures[0],), path, input_names=["in"], dynamo=False)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    times = {name: time_graph(path, pictures[0].numpy()) for name, path in graphs.items()}
    print(json.dumps({"ms": times, "patchcore_fit_s": fit_seconds}))


if __name__ == "__main__":
    main()
