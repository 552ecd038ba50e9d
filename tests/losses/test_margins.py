"""The margin heads, against the papers' formulas in NumPy loops."""

import math

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from facejax.losses import AdaFace, ArcFace, Context, CosFace


def by_formula(x, centres, labels, own_cosine):
    losses = []
    for row, (face, label) in enumerate(zip(x, labels, strict=True)):
        cosines = centres @ face / np.linalg.norm(centres, axis=1) / np.linalg.norm(face)
        cosines[label] = own_cosine(math.acos(cosines[label]), row)
        losses.append(-log_softmax(64 * cosines)[label])
    return np.mean(losses)


@pytest.fixture
def batch(rng):
    centres, labels = rng.normal(size=(7, 5)), rng.integers(7, size=12)
    return (centres[labels] + rng.normal(size=(12, 5))) * rng.uniform(1, 9, (12, 1)), centres, labels


def call(loss, x, centres, labels, state=None, step=50):
    return loss(x, labels, Context({"centres": centres}, state or {}, np.int32(step), 100, jax.random.key(0)))


@pytest.mark.parametrize(
    ("loss", "formula"),
    [(CosFace(), lambda theta, _: math.cos(theta) - 0.35), (ArcFace(), lambda theta, _: math.cos(theta + 0.5))],
)
def test_a_fixed_margin_and_its_gradient(batch, rng, loss, formula):
    x, *rest = batch
    assert call(loss, *batch).value == pytest.approx(by_formula(*batch, formula), rel=1e-4)
    step = 1e-6 * rng.normal(size=x.shape)
    change = by_formula(x + step, *rest, formula) - by_formula(x - step, *rest, formula)
    assert 2 * np.sum(jax.grad(lambda x: call(loss, x, *rest).value)(x) * step) == pytest.approx(change, rel=1e-3)


def test_adaface_goes_by_running_lengths(batch):
    lengths = np.linalg.norm(batch[0], axis=1)
    mean, deviation = 0.99 * 12 + 0.01 * lengths.mean(), 0.99 * 3 + 0.01 * lengths.std(ddof=1)
    q = np.clip(0.333 * (lengths - mean) / (deviation + 1e-3), -1, 1)
    expected = by_formula(*batch, lambda theta, i: math.cos(max(0, theta - 0.4 * q[i])) - 0.4 * q[i] - 0.4)
    result = call(AdaFace(), *batch, {"length_mean": 12.0, "length_deviation": 3.0})
    assert result.value == pytest.approx(expected, rel=1e-4)
    assert result.state["length_mean"] == pytest.approx(mean)
    assert call(AdaFace(), *batch, result.state, step=0).state["length_mean"] == pytest.approx(lengths.mean())


def test_adaface_stops_a_network_whose_embeddings_are_all_as_long(batch):
    x, *rest = batch
    state = AdaFace().init_state(x)
    for embeddings, stops in ((x, False), (x / np.linalg.norm(x, axis=1, keepdims=True), True)):
        history = [call(AdaFace(), embeddings, *rest, state, step=0).metrics]
        assert ("must not scale" in (AdaFace().diagnose(history, 100) or "")) == stops


def test_arcface_rises_and_stays_finite_all_the_way_round():
    centres = np.eye(3)[::2]  # The other person is at right angles to every face here.
    angles = np.linspace(0, np.pi, 41)
    faces = np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)[:, None]
    measure = jax.value_and_grad(lambda face: call(ArcFace(), face, centres, np.array([0])).value)
    values, gradients = jax.vmap(measure)(faces)
    assert np.all(np.diff(values) >= 0) and values[-1] > 64 and np.isfinite(gradients).all()
