import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binomtest, norm, sem
from sklearn.metrics import roc_auc_score, roc_curve

from facejax import FacejaxError
from facejax.data.pairs import Pairs, draw_pairs, make_pairs
from facejax.evaluation.intervals import estimate, wilson
from facejax.evaluation.metrics import identification_metrics, judged_right, verification_metrics
from facejax.recognition.calibration import calibration_from


def strangers_pairs(same, folds):
    """Pairs that have no person in common."""
    indices = np.arange(2 * len(same)).reshape(-1, 2)
    return Pairs(indices, same, folds, np.where(same[:, None], indices[:, :1], indices))


@given(seed=st.integers(0, 999), decimals=st.integers(0, 3))
def test_metrics_match_scikit_learn_with_ties(seed, decimals):
    same = np.arange(600) % 2 == 0
    distances = (np.random.default_rng(seed).normal(size=600) + 2 * ~same).round(decimals)
    metrics = verification_metrics(distances, strangers_pairs(same, np.arange(600) // 60))
    false, true, _ = roc_curve(same, -distances, drop_intermediate=False)
    assert metrics["auc"] == pytest.approx(roc_auc_score(same, -distances))
    assert metrics["tar_at_far_1e-2"] == pytest.approx(true[false <= 0.01].max())
    crossing = np.argmax(false >= 1 - true)
    assert false[crossing - 1] - 1e-9 <= metrics["eer"] <= false[crossing] + 1e-9


def test_a_fold_is_judged_at_the_other_folds_threshold():
    distances, same = np.array([1, 3, 1, 3, 1, 3, 4, 5.0]), np.array([True, False] * 4)
    assert judged_right(distances, same, np.arange(8) // 2).reshape(4, 2).mean(1).tolist() == [1, 1, 1, 0.5]


def test_a_nan_is_not_scored():
    with pytest.raises(FacejaxError, match="not finite"):
        verification_metrics(np.array([np.nan, 1, 2, 3]), strangers_pairs(np.arange(4) % 2 == 0, np.arange(4) // 2))


@pytest.mark.parametrize(("negatives", "given"), [(99, []), (100, ["1e-2"]), (999, ["1e-2"]), (1000, ["1e-2", "1e-3"])])
def test_true_accepts_are_left_out_where_the_negatives_are_too_few(rng, negatives, given):
    same = np.arange(negatives + 2000) >= negatives
    metrics = verification_metrics(rng.normal(size=len(same)), strangers_pairs(same, np.arange(len(same)) % 10))
    assert [rate for rate in ("1e-2", "1e-3") if metrics[f"tar_at_far_{rate}"] is not None] == given


def test_a_hundred_strangers_give_the_rate_found_at_one_percent():
    distances, truth = np.r_[0.5, 1.5, 2.5, np.arange(1, 101)], np.r_[0, 0, 0, [-1] * 100]
    metrics = identification_metrics(np.zeros((103, 1), int), distances, truth, None)
    assert metrics["found_at_1pct_strangers_named"] == pytest.approx(2 / 3)


@given(right=st.integers(0, 40))
def test_wilsons_interval_matches_scipy(right):
    assert wilson(right / 40, 40, norm.ppf(0.975)) == pytest.approx(binomtest(right, 40).proportion_ci(method="wilson"))


def test_the_standard_error_is_that_of_the_peoples_means(rng):
    right = rng.random((12, 50)) < rng.uniform(0.5, 1, (12, 1))
    people = np.repeat(np.arange(12), 50)
    assert estimate(right.ravel(), np.c_[people, people]).standard_error == pytest.approx(sem(right.mean(1)))


def test_no_error_among_few_people_is_not_certainty():
    assert estimate(np.ones(900), np.arange(900)[:, None] % 10).interval_low < 0.75


def test_the_interval_from_ten_people_covers_the_accuracy_on_everybody(rng):
    def measured(count):
        people = np.repeat(np.arange(count), 10)
        spreads = rng.uniform(0.3, 0.9, count)[people, None]
        points = rng.normal(size=(count, 8))[people] + spreads * rng.normal(size=(len(people), 8))
        pairs = draw_pairs(people, 0, limit=45 * count)
        return verification_metrics(np.linalg.norm(np.subtract(*points[pairs.indices.T]), axis=1), pairs)

    truth, samples = measured(500)["accuracy"], [measured(10) for _ in range(60)]
    assert sum(one["interval_low"] <= truth <= one["interval_high"] for one in samples) >= 55
    spread = np.std([one["accuracy"] for one in samples])
    assert 0.7 * spread < np.mean([one["standard_error"] for one in samples]) < 1.5 * spread


def test_folds_with_people_of_their_own_give_lfws_standard_error(rng):
    pairs = strangers_pairs(np.arange(600) % 2 == 0, np.arange(600) // 60)
    distances = rng.normal(size=600) + ~pairs.same
    expected = sem(
        np.bincount(pairs.folds, judged_right(distances, pairs.same, pairs.folds)) / np.bincount(pairs.folds)
    )
    assert verification_metrics(distances, pairs)["standard_error"] == pytest.approx(expected)


def test_a_list_says_who_is_who_where_the_file_names_do_not():
    pairs = make_pairs(np.array([[0, 1], [1, 2], [3, 4], [0, 3], [2, 5]]), np.arange(5) < 3, ["img"] * 6)
    assert pairs.people.tolist() == [[0, 0], [0, 0], [1, 1], [0, 1], [0, 2]]


def test_identification_rates():
    nearest, truth = np.array([[0, 1], [1, 0], [0, 1], [1, 0], [0, 1], [1, 0]]), np.array([0, 1, 1, 1, -1, -1])
    metrics = identification_metrics(nearest, np.array([0.1, 0.9, 0.2, 0.35, 0.3, 0.8]), truth, 0.5)
    expected = {
        "rank_1": 0.75,
        "rank_5": 1,
        "found": 0.5,
        "misnamed": 0.25,
        "strangers_named": 0.5,
        "found_at_1pct_strangers_named": None,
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
