"""anomalib's models. This runs in the peers' own environment, and prints JSON.

    peers.py fit DATA_SET WORK_FOLDER
    peers.py speed WORK_FOLDER
    peers.py accuracy DATA_SET...

Each model has anomalib's default settings, at 256 px or, for AnomalyDINO, 252. Only the graph is timed:
no file reading and no resizing, which edged's side does include.
"""

# ruff: noqa: E402
import json
import os
import sys
import time
import warnings
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CI"] = "true"  # OpenVINO sends no telemetry under CI

STARTED = time.perf_counter()

import cv2
import numpy as np
import onnxruntime
import openvino
import torch
from anomalib.models.components import KCenterGreedy
from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel
from anomalib.models.image.efficient_ad.torch_model import EfficientAdModel
from anomalib.models.image.padim.torch_model import PadimModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel

from benchmarks.ranking import ranking_figures

SIDE, DINO_SIDE, BANK_SHARE, TIMED_PICKS = 256, 252, 0.1, 300
ACCURACY_BANK_SHARE, TIMED_RUNS = 0.02, 3
NAMES = ("PatchCore", "PaDiM", "EfficientAD-S")


class ScoreAndMap(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, picture):
        result = self.model(picture)
        return result.pred_score, result.anomaly_map


def load(path, side=SIDE):
    rgb = cv2.resize(cv2.imread(str(path))[..., ::-1], (side, side), interpolation=cv2.INTER_AREA) / 255
    return torch.tensor((rgb - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)[None]


def embed(pictures):
    """PatchCore up to the selection of its bank."""
    model = PatchcoreModel(["layer2", "layer3"]).train()
    model.feature_extractor.eval()
    for picture in pictures:
        model(picture)
    patches = torch.vstack(model.embedding_store)
    model.embedding_store.clear()
    sampler = KCenterGreedy(patches, BANK_SHARE)
    sampler.model.fit(patches)
    sampler.features = sampler.model.transform(patches)
    return model, patches, sampler


def fit_patchcore(pictures, test):
    """Also returns the seconds from this program's start to the end of a default fit, whose long loops are sampled.

    The search costs the same whichever patches are in the bank, so it holds a random 10%.
    """
    model, patches, sampler = embed(pictures)
    preparing, picks = time.perf_counter() - STARTED, iter(range(sampler.coreset_size))
    picking = median_ms(lambda: (sampler.update_distances(next(picks)), sampler.get_new_idx()), TIMED_PICKS)
    model.memory_bank = patches[torch.randperm(len(patches))[: sampler.coreset_size]].clone()
    # A fit ends with a pass over the test pictures, which sets the threshold.
    validating = median_ms(lambda: model.eval()(load(test[0])), 5)
    seconds = {"prepare": preparing, "select": picking * sampler.coreset_size / 1000}
    return model, seconds | {"validate": validating * len(test) / 1000}


def fit_padim(pictures):
    model = PadimModel().train()
    model.feature_extractor.eval()
    for picture in pictures:
        model(picture)
    model.fit()
    return model


def fit_anomaly_dino(paths):
    model = AnomalyDINOModel().train()
    model.feature_encoder.eval()
    for path in paths:
        model(load(path, DINO_SIDE))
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
    times = {"ONNX Runtime": median_ms(lambda: session.run(None, {"in": picture}), TIMED_RUNS)}
    # Left alone, OpenVINO drops to bfloat16 on a processor that has it.
    for label, settings in {"OpenVINO": {}, "OpenVINO float32": {"INFERENCE_PRECISION_HINT": "f32"}}.items():
        compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": 1, **settings})
        times[label] = median_ms(lambda compiled=compiled: compiled(picture), TIMED_RUNS)
    return times


def fit(data, work):
    pictures = [load(path) for path in sorted((data / "train/good").iterdir())]
    patchcore, seconds = fit_patchcore(pictures, sorted((data / "test").rglob("*.jpg")))
    for name, model in zip(NAMES, (patchcore, fit_padim(pictures), EfficientAdModel()), strict=True):
        graph = work / f"{name}.onnx"
        torch.onnx.export(ScoreAndMap(model).eval(), (pictures[0],), graph, input_names=["in"], dynamo=False)
    np.save(work / "picture.npy", pictures[0].numpy())
    return seconds


def speed(work):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return {name: time_graph(work / f"{name}.onnx", np.load(work / "picture.npy")) for name in NAMES}


def accuracy(*folders):
    """anomalib's own selection takes hours on a CPU, so the bank is picked by the same rule in batches."""
    from edged_export.fusion.coreset import select_coreset

    results = {"PatchCore": {}, "AnomalyDINO": {}, "PaDiM": {}}
    for folder in folders:
        torch.manual_seed(0)
        train, test = (sorted((folder / split).rglob("*.jpg")) for split in ("train", "test"))
        pictures = [load(path) for path in train]
        patchcore, patches, sampler = embed(pictures)
        count = int(ACCURACY_BANK_SHARE * len(patches))
        patchcore.memory_bank = patches[select_coreset(sampler.features.numpy(), count, np.random.default_rng(0))]
        defective = ["good" not in path.relative_to(folder).parts for path in test]
        models = {"PatchCore": patchcore, "AnomalyDINO": fit_anomaly_dino(train), "PaDiM": fit_padim(pictures)}
        for name, model in models.items():
            side = DINO_SIDE if name == "AnomalyDINO" else SIDE
            scores = [model.eval()(load(path, side)).pred_score.item() for path in test]
            results[name][folder.name] = ranking_figures(defective, scores)
        print(results, file=sys.stderr)
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with torch.no_grad():
        print(json.dumps({"fit": fit, "speed": speed, "accuracy": accuracy}[sys.argv[1]](*map(Path, sys.argv[2:]))))
