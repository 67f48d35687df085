"""Image-level and pixel-level figures. A figure that the data cannot give is None."""

import cv2
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from edged.arrays import Array
from edged.model.intervals import share_interval

PRO_FALSE_POSITIVE_LIMIT = 0.3


def image_figures(defective: Array, scores: Array, rejected: Array) -> dict[str, object]:
    defects, good = int(defective.sum()), int((~defective).sum())
    caught, false_rejects = int((rejected & defective).sum()), int((rejected & ~defective).sum())
    both = bool(defects and good)
    return {
        "good": good,
        "defective": defects,
        "auroc": float(roc_auc_score(defective, scores)) if both else None,
        "average_precision": float(average_precision_score(defective, scores)) if both else None,
        "accuracy": _share(caught + good - false_rejects, good + defects),
        "precision": _share(caught, caught + false_rejects) if both else None,
        "recall": _share(caught, defects),
        "f1": _share(2 * caught, defects + caught + false_rejects) if both else None,
        "false_reject_rate": _share(false_rejects, good),
        "false_reject_interval": _interval(false_rejects, good),
        "miss_rate": _share(defects - caught, defects),
        "miss_interval": _interval(defects - caught, defects),
        "predicted_anomaly_rate": _share(caught + false_rejects, good + defects),
        "true_anomaly_rate": _share(defects, good + defects),
    }


class PixelFigures:
    """Pixel AUROC and standard AUPRO, from histograms so that memory does not grow with the pictures."""

    BINS = 1 << 15

    def __init__(self, scale: float) -> None:
        """`scale` is a map value that matters, such as the threshold; the bins are finest below it."""
        self._scale = abs(scale) or 1.0
        self._normal, self._defect, self._overlap = np.zeros((3, self.BINS))

    def add(self, heat: Array, mask: Array) -> None:
        """`mask` is boolean, of the same shape as `heat`."""
        bins = ((np.arctan(heat / self._scale) / np.pi + 0.5) * (self.BINS - 1)).astype(np.intp)
        self._normal += np.bincount(bins[~mask], minlength=self.BINS)
        self._defect += np.bincount(bins[mask], minlength=self.BINS)
        if mask.any():
            regions: Array = cv2.connectedComponents(mask.astype(np.uint8))[1][mask]
            self._overlap += np.bincount(bins[mask], 1 / np.bincount(regions)[regions], self.BINS)

    def figures(self) -> dict[str, float | None]:
        if not self._defect.any() or not self._normal.any():
            return {"pixel_auroc": None, "aupro": None}
        false_positive, recall, overlap = (
            np.append(0, np.cumsum(counts[::-1]) / counts.sum())
            for counts in (self._normal, self._defect, self._overlap)
        )
        limit = PRO_FALSE_POSITIVE_LIMIT
        under = false_positive < limit
        pro = np.append(overlap[under], np.interp(limit, false_positive, overlap))
        return {
            "pixel_auroc": float(np.trapezoid(recall, false_positive)),
            "aupro": float(np.trapezoid(pro, np.append(false_positive[under], limit)) / limit),
        }


def _share(count: int, total: int) -> float | None:
    return count / total if total else None


def _interval(count: int, total: int) -> list[float] | None:
    return list(share_interval(count, total)) if total else None
