"""The fusion rules that the TC-MAF paper compares with its bounded one. Each gives a score for each picture."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from edged_export.freezing.running import run_nodes
from edged_export.fusion.bounded_rule import picture_scores
from edged_export.fusion.rule import scores as rule_scores


def rival_scores(rule, good, maps):
    """`good` holds the raw maps of held-out good parts, and `maps` those to score."""
    branches, good_branches = run_nodes(rule.normalised, maps), run_nodes(rule.normalised, good)

    def top(values):
        return picture_scores(values, rule.top)

    scores = {name: top(values) for name, values in branches.items()}
    reference = {name: np.sort(top(values)) for name, values in good_branches.items()}
    standard = [(scores[name] - good.mean()) / good.std() for name, good in reference.items()]
    ranks = [np.searchsorted(good, scores[name]) for name, good in reference.items()]
    return {
        "bounded rule": rule_scores(rule, maps),
        **{f"{name} alone": values for name, values in scores.items()},
        "static mean": top(np.mean(list(branches.values()), axis=0)),
        "score level": np.mean(standard, axis=0),
        "rank level": np.mean(ranks, axis=0),
        "learned gate": top(_learned_gate(good_branches, branches)),
        "no c_d": rule_scores(replace(rule, confidence=1), maps),
    }


def _learned_gate(good, branches):
    """With no defects to learn from, the gate learns which branch is quieter on a good patch, and trusts that one."""

    def inputs(maps):
        return np.stack([maps["memory"].ravel(), maps["auxiliary"].ravel()], axis=1)

    gate = LogisticRegression().fit(inputs(good)[::7], (good["auxiliary"] < good["memory"]).ravel()[::7])
    weight = gate.predict_proba(inputs(branches))[:, 1].reshape(branches["memory"].shape)
    return (1 - weight) * branches["memory"] + weight * branches["auxiliary"]
