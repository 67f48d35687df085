"""The five base learners and three meta-learners, their search grids, and their raw scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from xgboost.sklearn import XGBClassifier

from edged.arrays import Array

Estimator = Any

BASE_GRIDS: dict[str, list[dict[str, float]]] = {
    "svm": [{"C": c, "gamma": gamma} for c in (1, 10, 100) for gamma in (0.2, 1)],
    "random_forest": [{"min_samples_leaf": 1}, {"min_samples_leaf": 4}],
    "extra_trees": [{"min_samples_leaf": 1}, {"min_samples_leaf": 4}],
    "xgboost": [{"max_depth": 2}, {"max_depth": 4}],
    "lightgbm": [{"num_leaves": 4}, {"num_leaves": 12}],
}
META_LEARNERS: dict[str, dict[str, float]] = {
    "logistic_regression": {},
    "xgboost": {"max_depth": 2, "colsample_bytree": 1},
    "lightgbm": {"num_leaves": 4, "colsample_bytree": 1},
}


def fit_learner(kind: str, settings: dict[str, Any], rows: Array, defective: Array, trees: int, seed: int) -> Estimator:
    """Class-weighted, and on one thread: the search is parallel over fits."""
    balanced: dict[str, Any] = {"class_weight": "balanced", "random_state": seed}
    boosting: dict[str, Any] = {
        "n_estimators": trees,
        "learning_rate": 0.15,
        "colsample_bytree": 0.3,
        "max_bin": 63,
        "n_jobs": 1,
    }
    estimator: Estimator
    match kind:
        case "svm":
            gamma = settings["gamma"] / (rows.shape[1] * max(float(rows.var()), 1e-6))
            estimator = SVC(C=settings["C"], gamma=gamma, **balanced)
        case "random_forest":
            estimator = RandomForestClassifier(trees, **balanced, **settings)
        case "extra_trees":
            estimator = ExtraTreesClassifier(trees, **balanced, **settings)
        case "xgboost":
            weight = (~defective).sum() / defective.sum()
            estimator = XGBClassifier(scale_pos_weight=weight, base_score=0.5, random_state=seed, **boosting | settings)
        case "lightgbm":
            quiet: dict[str, Any] = {"verbose": -1, "deterministic": True, "force_col_wise": True}
            estimator = LGBMClassifier(min_child_samples=5, **quiet, **balanced, **boosting | settings)
        case _:
            estimator = LogisticRegression(max_iter=1000, **balanced)
    return estimator.fit(rows, defective.astype(int))


def raw_score(estimator: Estimator, rows: Array) -> Array:
    """Before calibration: a forest's share of votes, or the others' margin."""
    if isinstance(estimator, XGBClassifier):
        score = estimator.predict(rows, output_margin=True)
    elif isinstance(estimator, LGBMClassifier):
        score = estimator.booster_.predict(rows, raw_score=True, num_threads=1)
    elif isinstance(estimator, SVC | LogisticRegression):
        score = estimator.decision_function(rows)
    else:
        score = estimator.predict_proba(rows)[:, 1]
    return np.asarray(score, np.float64)


def sigmoid(margin: Array) -> Array:
    return np.asarray((1 + np.tanh(margin / 2)) / 2)


@dataclass(frozen=True)
class Platt:
    """Calibration: raw score -> probability, fitted on out-of-fold scores."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, raw: Array, defective: Array) -> Platt:
        centre, scale = raw.mean(), max(raw.std(), 1e-6)
        fitted = LogisticRegression(class_weight="balanced").fit(((raw - centre) / scale)[:, None], defective)
        # A learner that does worse than chance has learnt noise, and turning it round would learn it again.
        slope = max(fitted.coef_.item(), 1e-3) / scale
        return cls(float(slope), float(fitted.intercept_.item() - slope * centre))

    def __call__(self, raw: Array) -> Array:
        return sigmoid(self.slope * raw + self.intercept)
