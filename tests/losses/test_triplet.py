"""Against slow loops in float64. `benchmarks.triplet_loss` also checks against pytorch-metric-learning."""

from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facejax.losses import TripletLoss, mine_triplets, npair_loss, triplet_loss

MARGIN, K = 0.3, 3
CASES = [
    (mining, squared, False) for mining in ("all", "hard", "semihard", "hardest_positives") for squared in (True, False)
]
CASES += [("hard", True, True), ("hard", False, True)]


def by_loops(x, labels, mining, squared, soft):
    """The loss, its gradient, the number of triplets, and how many of them are active."""
    rows = range(len(x))
    d = [[np.sum((x[i] - x[j]) ** 2) ** (1 if squared else 0.5) for j in rows] for i in rows]
    negatives = [[n for n in rows if labels[n] != labels[a]] for a in rows]
    positives = [[p for p in rows if p != a and labels[p] == labels[a] and negatives[a]] for a in rows]

    def semihard(a, p):
        farther = [n for n in negatives[a] if d[a][n] > d[a][p]]
        return a, p, min(farther, key=d[a].__getitem__) if farther else max(negatives[a], key=d[a].__getitem__)

    if mining == "all":
        triplets = [(a, p, n) for a in rows for p in positives[a] for n in negatives[a]]
    elif mining == "hard":
        triplets = [
            (a, max(positives[a], key=d[a].__getitem__), min(negatives[a], key=d[a].__getitem__))
            for a in rows
            if positives[a]
        ]
    elif mining == "semihard":
        triplets = [semihard(a, p) for a in rows for p in positives[a]]
    else:
        pairs = sorted(
            (pair for pair in combinations(rows, 2) if pair[1] in positives[pair[0]]), key=lambda ap: -d[ap[0]][ap[1]]
        )
        triplets = [semihard(*ends) for a, p in pairs[:K] for ends in ((a, p), (p, a))]

    loss, gradient, active = 0.0, np.zeros_like(x), 0
    for a, p, n in triplets:
        gap = d[a][p] - d[a][n]
        active += gap + MARGIN > 0
        loss += np.logaddexp(0, gap) if soft else max(0, gap + MARGIN)
        slope = 1 / (1 + np.exp(-gap)) if soft else gap + MARGIN > 0
        for other, sign in ((p, 1), (n, -1)):
            pull = sign * slope * (x[a] - x[other]) * (2 if squared else 1 / d[a][other] if d[a][other] else 0)
            gradient[a] += pull
            gradient[other] -= pull
    count = max(1, active if mining == "all" else len(triplets))
    return loss / count, gradient / count, len(triplets), active


def check(x, labels, mining, squared, soft):
    x = x.astype(np.float32)
    (loss, stats), gradient = jax.value_and_grad(triplet_loss, has_aux=True)(
        x, np.array(labels), mining, MARGIN, squared=squared, soft=soft, k=K
    )
    expected, expected_gradient, triplets, active = by_loops(x.astype(float), labels, mining, squared, soft)
    np.testing.assert_allclose(loss, expected, atol=2e-5)
    np.testing.assert_allclose(gradient, expected_gradient, atol=2e-5)
    assert stats["triplets"] == triplets
    np.testing.assert_allclose(stats["active"], active / max(1, triplets), atol=1e-6)


@pytest.mark.parametrize(("mining", "squared", "soft"), CASES)
@given(labels=st.lists(st.sampled_from([-5, 0, 3, 7, 1000]), min_size=12, max_size=12), seed=st.integers(0, 999))
def test_any_labels_in_any_order(mining, squared, soft, labels, seed):
    check(np.random.default_rng(seed).normal(size=(12, 4)) / 2, labels, mining, squared, soft)


@pytest.mark.parametrize(("mining", "squared", "soft"), CASES)
def test_duplicates_singletons_and_no_triplet(rng, mining, squared, soft):
    x = rng.normal(size=(12, 4)) / 2
    x[1], x[5], x[9] = x[0], x[4], x[6]  # Twice the same person, and once somebody else.
    check(x, [0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4, 5], mining, squared, soft)
    check(np.ones((12, 4)), [0, 1, 2] * 4, mining, squared, soft)
    check(x, list(range(12)), mining, squared, soft)
    check(x, [8] * 12, mining, squared, soft)


@pytest.mark.parametrize("mining", ["all", "hard", "semihard"])
def test_a_batch_mined_in_blocks(rng, mining, monkeypatch):
    monkeypatch.setattr("facejax.losses.mining._BLOCK", 5 * 37)
    check(rng.normal(size=(37, 4)) / 2, rng.integers(4, size=37).tolist(), mining, True, False)


def test_random_triplets_reach_every_valid_one(rng):
    labels, x = np.array([2, 0, 2, 1, 2, 0]), rng.normal(size=(6, 3))
    drawn = jax.vmap(lambda key: mine_triplets(x, labels, "random", key=key))(jax.random.split(jax.random.key(0), 300))
    seen = set(map(tuple, np.stack(drawn[:3], -1)[np.asarray(drawn.valid)].tolist()))
    assert seen == {(a, p, n) for a, p, n in np.ndindex(6, 6, 6) if a != p and labels[a] == labels[p] != labels[n]}


def test_random_loss_is_the_mean_over_its_triplets(rng):
    labels, x, key = np.arange(10) % 4, rng.normal(size=(10, 3)), jax.random.key(1)
    a, p, n, _ = map(np.asarray, mine_triplets(x, labels, "random", key=key))
    expected = np.maximum(0, np.sum((x[a] - x[p]) ** 2 - (x[a] - x[n]) ** 2, 1) + 0.2).mean()
    np.testing.assert_allclose(triplet_loss(x, labels, "random", key=key)[0], expected, rtol=1e-5)


def test_offline_triplets_take_the_nearest_farther_negative():
    x, labels = jnp.array([[0.0], [2.0], [1.0], [3.0], [9.0]]), jnp.array([0, 0, 1, 2, 3])
    triplets = mine_triplets(x, labels, "semihard", key=jax.random.key(0))
    assert triplets.negative[:2].tolist() == [3, 4]
    assert triplets.valid.tolist() == [True, True, False, False, False]


def test_the_offline_loss_counts_only_rows_that_are_triplets():
    x, labels = jnp.array([0.0, 2, 1, 5, 6, 7, 8])[:, None], jnp.array([0, 0, 1, 2, 2, 2, 3])
    value, stats, _ = TripletLoss("offline", margin=0.5, normalise=False)(x, labels, None)
    assert (value, stats["triplets"]) == (4 - 1 + 0.5, 1)


def test_works_under_vmap(rng):
    x, labels = rng.normal(size=(2, 12, 4)).astype(np.float32), np.array([np.arange(12) % 2, np.arange(12) % 6])
    losses, _ = jax.vmap(lambda x, labels: triplet_loss(x, labels, "all", MARGIN))(x, labels)
    np.testing.assert_allclose(losses, [by_loops(x[i], labels[i], "all", True, False)[0] for i in (0, 1)], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mining": "hardest"}, "one of"), ({"mining": "random"}, "key"), ({"mining": "all", "soft": True}, "soft")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        triplet_loss(jnp.ones((4, 2)), jnp.arange(4), **options)


@pytest.mark.parametrize("labels", [[0, 1, 0, 2, 1, 0, 3], [0] * 7, list(range(7))])
def test_npair_loss_matches_loops(rng, labels):
    x = rng.normal(size=(7, 3))
    d = ((x[:, None] - x) ** 2).sum(-1)
    gaps = [
        np.array([d[a, p] - d[a, n] for n in range(7) if labels[n] != labels[a]])
        for a, p in np.ndindex(7, 7)
        if a != p and labels[a] == labels[p] and len(set(labels)) > 1
    ]
    (loss, stats), gradient = jax.value_and_grad(npair_loss, has_aux=True)(x, np.array(labels), 0.7)
    assert loss == pytest.approx(np.mean([np.log1p(np.exp(0.7 * gap).sum()) for gap in gaps] or 0), rel=1e-5)
    assert stats["active"] == pytest.approx(np.mean([gap.max() > 0 for gap in gaps] or 0))
    assert np.isfinite(gradient).all()
