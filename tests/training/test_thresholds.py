import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from edged_export import thresholds
from edged_export.evaluation.figures import PixelFigures, image_figures
from edged_export.evaluation.summary import describe_figures


def test_four_good_parts_support_little_and_measure_no_misses():
    good = np.array([0.2, 0.3, 0.5, 0.6])
    calibration = thresholds.calibration(thresholds.for_false_reject(good, 0.01), "", good, None)
    assert (calibration.threshold, calibration.supported_false_reject) == (0.6, 0.2)
    figures = image_figures(np.zeros(4, bool), good, good > 0.6) | {"basis": "", "not_inspected": 0}
    figures["left_out"] = dict.fromkeys(["fitted_or_calibrated", "copies", "unreadable"], 0)
    assert any(line.startswith("Misses: unmeasured") for line in describe_figures(figures))


@given(st.lists(st.floats(-9, 9), min_size=2, max_size=150), st.floats(0.001, 0.5))
def test_a_new_good_part_is_rejected_no_more_often_than_asked(scores, rate):
    scores = np.array(scores)
    rejected = sum(
        scores[new] > thresholds.for_false_reject(np.delete(scores, new), rate) for new in range(len(scores))
    )
    assert rejected <= max(1, rate * len(scores) + 1e-6)


@pytest.mark.parametrize("share", [0.02, 0.25, 0.7])
def test_the_f1_threshold_is_sound_for_any_mix(share):
    rng = np.random.default_rng(0)
    defective = np.arange(500) < 500 * share
    scores = np.where(defective, rng.uniform(0.7, 1, 500), rng.uniform(0, 0.3, 500))
    assert np.mean((scores > thresholds.for_best_f1(scores, defective)) == defective) > 0.99


def test_only_a_gross_outlier_among_the_good_is_left_out():
    for scores in np.random.default_rng(0).gumbel(size=(200, 40)):
        assert not thresholds.strays(scores).any()
        assert np.flatnonzero(thresholds.strays(np.append(scores, [60, 90]))).tolist() == [40, 41]
    assert not thresholds.strays(np.array([0.2, 0.3, 0.5, 60])).any()


def test_known_defects_lower_the_threshold_only_so_far():
    good = np.arange(1000) / 1000
    assert 0.97 <= thresholds.catching(np.array([0.9705, 0.5, 3]), good, 0.01) < 0.9705
    assert thresholds.catching(np.array([0.5]), good, 0.01) == thresholds.for_false_reject(good, 0.01)


def test_pixel_figures_weigh_regions_equally():
    heat, mask = np.random.default_rng(0).random((200, 200)), np.zeros((200, 200), bool)
    mask[:40, :40] = mask[100:103, 100:103] = True
    heat[:40, :40], heat[100:103, 100:103] = 2, -1
    pixels = PixelFigures(1)
    pixels.add(heat, mask)
    assert pixels.figures() == pytest.approx(
        {"pixel_auroc": roc_auc_score(mask.ravel(), heat.ravel()), "aupro": 0.5}, abs=1e-3
    )
