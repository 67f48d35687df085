"""How well scores rank defects above good parts, with no threshold rule in the way. The peers use it too."""

import numpy as np
from sklearn.metrics import roc_auc_score

FALSE_REJECTS = 0.02


def ranking_figures(defective, scores):
    defective, scores = np.asarray(defective), np.asarray(scores)
    # The lowest threshold that rejects no more than that share of these good parts.
    good = np.sort(scores[~defective])
    threshold = good[-1 - int(FALSE_REJECTS * len(good))]
    return {"auroc": roc_auc_score(defective, scores), "at_2": float((scores[defective] > threshold).mean())}
