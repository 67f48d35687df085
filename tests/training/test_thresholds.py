import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gumbel_r
from sklearn.metrics import roc_auc_score

from edged.model.thresholds import Aim, Tail, for_false_reject
from edged_export import thresholds
from edged_export.evaluation.figures import PixelFigures, image_figures
from edged_export.evaluation.summary import describe_figures
from edged_export.misfiled import find_misfiled


def test_four_good_parts_support_little_and_measure_no_misses():
    good = np.array([0.2, 0.3, 0.5, 0.6])
    calibration = thresholds.calibration(for_false_reject(good, 0.01), "", good, None, 1)
    assert (calibration.threshold, calibration.supported_false_reject) == (0.6, 0.2)
    figures = image_figures(np.zeros(4, bool), good, good > 0.6) | {
        "basis": "",
        "not_inspected": 0,
        "named_by_kind": {},
    }
    figures["left_out"] = dict.fromkeys(["fitted_or_calibrated", "copies", "unreadable"], 0)
    assert any(line.startswith("Misses: unmeasured") for line in describe_figures(figures))


@given(st.lists(st.floats(-9, 9), min_size=2, max_size=150), st.floats(0.001, 0.5))
def test_a_new_good_part_is_rejected_no_more_often_than_asked(scores, rate):
    scores = np.array(scores)
    rejected = sum(scores[new] > for_false_reject(np.delete(scores, new), rate) for new in range(len(scores)))
    assert rejected <= max(1, rate * len(scores) + 1e-6)


@pytest.mark.parametrize("share", [0.02, 0.25, 0.7])
def test_the_f1_threshold_is_sound_for_any_mix(share):
    rng = np.random.default_rng(0)
    defective = np.arange(500) < 500 * share
    scores = np.where(defective, rng.uniform(0.7, 1, 500), rng.uniform(0, 0.3, 500))
    assert np.mean((scores > thresholds.for_best_f1(scores, defective)) == defective) > 0.99


@pytest.mark.parametrize(("count", "most"), [(25, 0.038), (60, 0.016), (200, 0.01)])
def test_the_tails_threshold_keeps_its_rate_and_one_odd_part_does_not_move_it(count, most):
    samples = np.random.default_rng(0).gumbel(size=(500, count))
    found = np.array([Tail.fit(good).threshold(0.01) for good in samples])
    assert 0.004 < np.mean(1 - np.exp(-np.exp(-found))) < most
    odd = np.where(samples[0] == samples[0].max(), 50, samples[0])
    tail = Tail.fit(odd)
    assert found[0] <= tail.threshold(0.01) < tail.score_with(0.005 if count > 25 else 0.01) + 0.3


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=150), st.floats(0.001, 0.25))
def test_a_higher_rate_never_raises_the_threshold(scores, rate):
    tail = Tail.fit(np.array(scores))
    assert np.isfinite(tail.threshold(rate)) and tail.threshold(2 * rate) <= tail.threshold(rate) + 1e-9


def test_misfiled_defects_are_found_and_good_parts_are_seldom_taken_for_them():
    def found(scores):
        return find_misfiled(lambda _: scores, len(scores)).tolist()

    samples = np.random.default_rng(0).gumbel(size=(200, 60))
    assert sum(len(found(scores)) for scores in samples) < 0.003 * samples.size
    assert all(found(np.append(scores, [20, 21, 90]))[-3:] == [60, 61, 62] for scores in samples)
    assert found(np.array([0.2, 0.3, 0.5, 60])) == []
    rare_but_good = np.append(samples[:4], [8.5, 9])
    assert found(rare_but_good) == [] and found(np.append(rare_but_good, 30)) == [242]
    rare_variant = np.append(samples[:4], [8.5, 9, 9.5, 10])
    assert found(rare_variant) == []


def test_a_small_folder_may_have_one_odd_good_part_like_a_large_one():
    ordinary = gumbel_r.ppf(np.arange(1, 30) / 30)
    odd, defective = np.append(ordinary, 10), np.append(ordinary, 20)
    assert find_misfiled(lambda _: odd, 30).tolist() == []
    assert find_misfiled(lambda _: defective, 30).tolist() == [29]


def test_known_defects_lower_the_threshold_only_so_far():
    tail = Tail.fit(np.random.default_rng(0).gumbel(size=1000))
    assert 3.5 < thresholds.catching(np.array([3.8, 1, 30]), tail.good, Aim(0.01)) < 3.8 < tail.threshold(0.01)
    assert thresholds.catching(np.array([1.0]), tail.good, Aim(0.01)) == tail.threshold(0.01)


def test_pixel_figures_weigh_regions_equally():
    heat, mask = np.random.default_rng(0).random((200, 200)), np.zeros((200, 200), bool)
    mask[:40, :40] = mask[100:103, 100:103] = True
    heat[:40, :40], heat[100:103, 100:103] = 2, -1
    pixels = PixelFigures(1)
    pixels.add(heat, mask)
    assert pixels.figures() == pytest.approx(
        {"pixel_auroc": roc_auc_score(mask.ravel(), heat.ravel()), "aupro": 0.5}, abs=1e-3
    )
