"""The report's curves, as pictures that lie inside the page."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from edged.pictures.writing import data_url
from edged_export.evaluation.evaluate import Evaluation, learner_columns


def plots(evaluation: Evaluation) -> dict[str, str]:
    """By title, for those that the data allows."""
    drawn = {
        "Scores and the threshold": _distributions(evaluation, evaluation.threshold),
        "ROC and precision-recall curves": _curves(evaluation),
        "Weights of the meta-learners": _weights(evaluation.record.get("stacking")),
    }
    return {title: plot for title, plot in drawn.items() if plot}


def _distributions(evaluation: Evaluation, threshold: float) -> str | None:
    rows = [row for row in evaluation.rows if row.score is not None]
    if not rows:
        return None
    scores = np.array([row.score for row in rows])
    defective = np.array([row.part.defective for row in rows])
    figure = Figure((10, 3), layout="constrained")
    axes = figure.subplots()
    bins = np.histogram_bin_edges(scores, 60).tolist()
    axes.hist(scores[~defective], bins, alpha=0.7, label="good")
    axes.hist(scores[defective], bins, alpha=0.7, label="defective")
    axes.axvline(threshold, color="black", linestyle="--", label="threshold")
    axes.set(xlabel="score", ylabel="parts")
    axes.legend()
    return _plot(figure)


def _curves(evaluation: Evaluation) -> str | None:
    defective, scores, _ = evaluation.columns()
    if defective.all() or not defective.any():
        return None
    labels, learners = learner_columns(evaluation.record)
    curves = [(name, labels, values, {"linewidth": 0.9}) for name, values in learners.items()]
    figure = Figure((10, 4), layout="constrained")
    roc, recall = figure.subplots(1, 2)
    for index, (name, truth, values, style) in enumerate([*curves, ("model", defective, scores, {"linewidth": 2.5})]):
        line: dict[str, Any] = {**style, "linestyle": "--" if name.startswith("pca") else "-"}
        line["color"] = "black" if name == "model" else f"C{index}"
        roc.plot(*roc_curve(truth, values)[:2], label=name, **line)
        recall.plot(*precision_recall_curve(truth, values)[1::-1], **line)
    roc.set(xlabel="false-reject rate", ylabel="defects caught", title="ROC")
    recall.set(xlabel="recall", ylabel="precision", title="Precision-recall")
    figure.legend(loc="outside right center", fontsize=8)
    return _plot(figure)


def _weights(stacking: dict[str, Any] | None) -> str | None:
    if not stacking:
        return None
    weights = np.array(list(stacking["weights"].values()))
    figure = Figure((10, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(weights, cmap="coolwarm", vmin=-1, vmax=1, aspect="auto")
    axes.set_xticks(range(weights.shape[1]), stacking["inputs"], fontsize=9)
    axes.set_yticks(range(len(weights)), list(stacking["weights"]))
    for (row, column), weight in np.ndenumerate(weights):
        axes.text(column, row, f"{weight:.2f}", ha="center", va="center")
    return _plot(figure)


def _plot(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return data_url("png", file.getvalue())
