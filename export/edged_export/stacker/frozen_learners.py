"""Fitted learners as graph nodes: float32 [1, features] in, their raw score as float64 [1, 1] out.

The three libraries split differently (`<` or `<=`, float32 or float64). Each split is restated as
`x <= t` with the largest float32 t that sends every float32 x the same way.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from xgboost.sklearn import XGBClassifier

from edged.arrays import Array
from edged_export.freezing.graph import Graph
from edged_export.stacker.learners import Estimator


@dataclass(frozen=True)
class Tree:
    """Arrays by node. A leaf has a `left` of -1."""

    feature: Array
    threshold: Array
    left: Array
    right: Array
    value: Array


def freeze_learner(graph: Graph, estimator: Estimator, row: str) -> str:
    if isinstance(estimator, SVC):
        vectors, row = estimator.support_vectors_, graph.to_double(row)
        squared = graph("Gemm", row, graph.exact(-2 * vectors), graph.exact((vectors**2).sum(1)), transB=1)
        squared = graph("Add", squared, graph("ReduceSumSquare", row))
        kernel = graph("Exp", graph("Mul", squared, graph.exact(np.float64(-estimator.gamma))))
        return graph("Gemm", kernel, graph.exact(estimator.dual_coef_), graph.exact(estimator.intercept_), transB=1)
    if isinstance(estimator, LogisticRegression):
        weights, bias = (graph.exact(np.float64(part)) for part in (estimator.coef_, estimator.intercept_))
        return graph("Gemm", graph.to_double(row), weights, bias, transB=1)
    if isinstance(estimator, XGBClassifier):
        return _ensemble(graph, list(_xgboost_trees(estimator)), row)
    if isinstance(estimator, LGBMClassifier):
        return _ensemble(graph, list(_lightgbm_trees(estimator)), row)
    return _ensemble(graph, list(_forest_trees(estimator)), row)


def _forest_trees(forest: Estimator) -> Iterator[Tree]:
    for tree in (member.tree_ for member in forest.estimators_):
        votes = tree.value[:, 0, 1] / tree.value[:, 0].sum(1) / len(forest.estimators_)
        yield Tree(tree.feature, _rounded_down(tree.threshold), tree.children_left, tree.children_right, votes)


def _xgboost_trees(estimator: XGBClassifier) -> Iterator[Tree]:
    model = json.loads(estimator.get_booster().save_raw("json"))
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        conditions = np.array(tree["split_conditions"], np.float32)  # a leaf keeps its value here
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        yield Tree(np.array(tree["split_indices"]), np.nextafter(conditions, -np.inf), left, right, conditions)


def _lightgbm_trees(estimator: LGBMClassifier) -> Iterator[Tree]:
    for tree in estimator.booster_.dump_model()["tree_info"]:
        nodes: list[dict[str, Any]] = [tree["tree_structure"]]
        rows = []
        for node in nodes:  # grows as it goes: breadth first
            if "leaf_value" in node:
                rows.append((0, 0.0, -1, -1, node["leaf_value"]))
            else:
                rows.append((node["split_feature"], node["threshold"], len(nodes), len(nodes) + 1, 0.0))
                nodes += node["left_child"], node["right_child"]
        feature, threshold, left, right, value = map(np.array, zip(*rows, strict=True))
        yield Tree(feature, _rounded_down(threshold), left, right, value)


def _rounded_down(threshold: Array) -> Array:
    nearest = threshold.astype(np.float32)
    return np.where(nearest > threshold, np.nextafter(nearest, -np.inf), nearest)


def _ensemble(graph: Graph, trees: list[Tree], row: str) -> str:
    tree_ids = np.concatenate([np.full(len(tree.left), index) for index, tree in enumerate(trees)])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    whole = Tree(**{name: np.concatenate([getattr(t, name) for t in trees]) for name in Tree.__annotations__})
    leaf = whole.left < 0
    total = graph(
        "TreeEnsembleRegressor",
        row,
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(leaf, 0, whole.feature).tolist(),
        nodes_values=np.where(leaf, 0, whole.threshold).tolist(),
        nodes_truenodeids=np.where(leaf, 0, whole.left).tolist(),
        nodes_falsenodeids=np.where(leaf, 0, whole.right).tolist(),
        target_treeids=tree_ids[leaf].tolist(),
        target_nodeids=node_ids[leaf].tolist(),
        target_ids=[0] * int(leaf.sum()),
        target_weights=whole.value[leaf].tolist(),
    )
    return graph.to_double(total)
