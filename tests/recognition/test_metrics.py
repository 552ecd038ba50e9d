import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, norm
from sklearn.metrics import roc_auc_score, roc_curve

from facejax import FacejaxError
from facejax.evaluation.metrics import fold_accuracies, identification_metrics, verification_metrics
from facejax.recognition.calibration import calibration_from


@given(seed=st.integers(0, 999), decimals=st.integers(0, 3))
def test_metrics_match_scikit_learn_with_ties(seed, decimals):
    same = np.arange(600) % 2 == 0
    distances = (np.random.default_rng(seed).normal(size=600) + 2 * ~same).round(decimals)
    metrics = verification_metrics(distances, same, np.arange(600) // 60)
    false, true, _ = roc_curve(same, -distances, drop_intermediate=False)
    assert metrics["auc"] == pytest.approx(roc_auc_score(same, -distances))
    assert metrics["tar_at_far_1e-2"] == pytest.approx(true[false <= 0.01].max())
    crossing = np.argmax(false >= 1 - true)
    assert false[crossing - 1] - 1e-9 <= metrics["eer"] <= false[crossing] + 1e-9


def test_a_fold_is_judged_at_the_other_folds_threshold():
    distances, same = np.array([1, 3, 1, 3, 1, 3, 4, 5.0]), np.array([True, False] * 4)
    assert fold_accuracies(distances, same, np.arange(8) // 2).tolist() == [1, 1, 1, 0.5]


def test_a_nan_is_not_scored():
    with pytest.raises(FacejaxError, match="not finite"):
        verification_metrics(np.array([np.nan, 1, 2, 3]), np.array([True, False] * 2), np.arange(4) // 2)


def test_identification_rates():
    nearest, truth = np.array([[0, 1], [1, 0], [0, 1], [1, 0], [0, 1], [1, 0]]), np.array([0, 1, 1, 1, -1, -1])
    metrics = identification_metrics(nearest, np.array([0.1, 0.9, 0.2, 0.35, 0.3, 0.8]), truth, 0.5)
    expected = {
        "rank_1": 0.75,
        "rank_5": 1,
        "found": 0.5,
        "misnamed": 0.25,
        "strangers_named": 0.5,
        "found_at_1pct_strangers_named": 0.25,
    }
    assert {key: metrics[key] for key in expected} == expected


@pytest.mark.parametrize("faces", [1, 10, 1000, 10**6])
def test_the_false_accept_rate_holds_far_beyond_the_calibration(rng, faces):
    same = np.arange(200_000) < 1000
    calibration = calibration_from(rng.normal(size=len(same)) - 4 * same, same, people=1000, floor=-100)
    named = 1 - norm.sf(calibration.gallery_threshold(faces, 0.01)) ** faces
    assert (1e-3 if faces <= 1000 else 0) < named <= 0.01


@pytest.mark.parametrize("faces", [10, 1000, 10**6])
def test_the_rate_holds_for_cosine_distances_on_a_sphere(rng, faces):
    same, strangers = np.arange(400_000) < 1000, beta(8, 8, scale=2)  # Exact for a sphere in 17 dimensions.
    calibration = calibration_from(strangers.rvs(len(same), rng) / (1 + same), same, people=1000, floor=0)
    assert 1e-3 < 1 - strangers.sf(calibration.gallery_threshold(faces, 0.01)) ** faces <= 0.01
