import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score, pair_confusion_matrix

from benchmarks.grouping import scores
from facejax.recognition import linkage as module
from facejax.recognition.linkage import link
from facejax.recognition.quality import Rule


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def apart(groups):
    """With each face that is left alone in a group of its own."""
    return np.where(groups < 0, -1 - np.arange(len(groups)), groups)


def crowd(rng, count, people):
    who = (people * rng.random(count) ** 3).astype(int)
    noise = rng.uniform(0.4, 1.3, (count, 1)) * rng.normal(size=(count, 64))
    return unit(rng.normal(size=(people, 64))[who] + noise)


@pytest.mark.parametrize("seed", range(3))
def test_it_is_scipys_average_linkage(seed, monkeypatch):
    monkeypatch.setattr(module, "_TILE", 200)
    rows = crowd(np.random.default_rng(seed), 1500, 300)
    expected = fcluster(linkage(rows, "average", "cosine"), 0.5, "distance")
    assert adjusted_rand_score(expected, apart(link(rows, np.ones(1500), Rule(0.5)))) > 0.97
    monkeypatch.setattr(module, "_DRIFT", np.inf)  # Without the short cut, it is exact.
    assert adjusted_rand_score(expected, apart(link(rows, np.ones(1500), Rule(0.5)))) == 1


@given(st.integers(0, 60), st.integers(0, 2**32))
def test_no_two_groups_are_left_within_the_threshold(count, seed):
    rng = np.random.default_rng(seed)
    rows = crowd(rng, 40, 6)[rng.integers(40, size=count)]  # With exact copies.
    groups = link(rows, np.ones(count), Rule(0.5))
    sizes = np.bincount(groups[groups >= 0])
    assert np.all(np.diff(sizes) <= 0) and np.all(sizes > 1)
    means = np.reshape([rows[apart(groups) == group].mean(0) for group in np.unique(apart(groups))], (-1, 64))
    assert np.all(np.triu(means @ means.T, 1) < 0.5 + 1e-5)


def test_a_face_between_two_people_does_not_join_them(rng):
    first, second = np.eye(64)[:2]
    rows = unit(np.array([*[first] * 20, *[second] * 20, *[first + second] * 2]) + 0.03 * rng.normal(size=(42, 64)))
    groups = link(rows, np.ones(42), Rule(0.5))
    assert len(set(groups[:20])) == len(set(groups[20:40])) == 1 and groups[0] != groups[20]


def test_poor_faces_join_good_ones_but_not_each_other():
    ada, bo, cy, blur = np.eye(4)
    rows = unit(np.array([ada, ada, ada + 1.2 * blur, bo + 1.2 * blur, cy + 1.2 * blur, ada]))
    assert link(rows, np.array([1, 1, 0.5, 0.5, 0.5, 0.2]), Rule(0.5, fragility=3)).tolist() == [0, 0, 0, -1, -1, -1]


def test_the_benchmarks_scores_are_right(rng):
    groups, people = rng.integers(5, size=(2, 60))
    (_, false), (missed, true) = pair_confusion_matrix(people, apart(groups - 1))
    assert scores(groups, people)["pairwise"][:2] == pytest.approx((true / (true + false), true / (true + missed)))
    assert scores(np.array([1, 1, 1, 0]), np.array([7, 7, 8, 8]))["BCubed"][:2] == pytest.approx((2 / 3, 3 / 4))
