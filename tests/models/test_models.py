import cv2
import jax
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from facejax.models.deepid import PatchNetwork
from facejax.models.eigenfaces import equalise
from facejax.models.joint_bayesian import JointBayesian, fit_joint_bayesian
from facejax.models.scorers import Cosine, Euclidean, PairHead, Verifier

KEY = jax.random.key(0)


def shapes(module, *inputs):
    return jax.tree.map(lambda x: x.shape, jax.eval_shape(module.init, KEY, *inputs)["params"])


def test_the_papers_network_has_its_layers():
    found = shapes(PatchNetwork(batch_norm=False), np.zeros((1, 39, 31, 2)))
    assert [found[name] for name in ("conv1", "conv2", "conv3", "conv4", "dense")] == [
        (20, 4, 4, 1),
        (40, 3, 3, 20),
        (3, 2, 60, 3, 3, 40),  # Shared within each of the six 2 × 2 regions.
        (2, 1, 80, 2, 2, 60),  # Not shared.
        (160, 1, 1, 520),  # Pool 3 and conv 4 together.
    ]
    assert shapes(PatchNetwork(skip=False), np.zeros((1, 39, 31, 2)))["dense"][-1] == 160


def test_a_leak_keeps_that_share_of_what_a_relu_would_drop():
    def features(leak):
        return PatchNetwork((2, 2, 2, 2), 3, skip=False, batch_norm=False, leak=leak).apply(variables, patches)

    patches = -np.ones((1, 31, 31, 1), np.float32)
    variables = jax.eval_shape(PatchNetwork((2, 2, 2, 2), 3, skip=False, batch_norm=False).init, KEY, patches)
    variables = jax.tree.map(lambda x: np.full(x.shape, x.ndim > 2, np.float32), variables)  # Kernels of 1, no bias.
    variables["params"]["dense"] *= -1
    fan_in = 16 * 18 * 18 * 8 * 2
    np.testing.assert_allclose(features(0.5), np.full((1, 3), fan_in * 0.5**4))
    assert not features(0.0).any()


def test_the_verifier_has_its_layers():
    found = shapes(Verifier(), np.zeros(27 * 160), np.zeros(27 * 160))
    assert (found["local_kernels"], found["hidden"]["kernel"], found["output"]["kernel"]) == (
        (27, 320, 80),
        (2160, 4800),
        (4800, 1),
    )


def test_the_pair_head_is_a_weighted_sum_of_absolute_differences(rng):
    (a, b), weights = rng.normal(size=(2, 5, 4)), rng.normal(size=4)
    distances = PairHead().apply({"params": {"weights": weights, "bias": np.float32(0.5)}}, a, b)
    np.testing.assert_allclose(-distances, np.abs(a - b) @ weights + 0.5, rtol=1e-5)


@pytest.mark.parametrize(
    "scorer", [Cosine(), Euclidean(), PairHead(), Verifier(2, 3, 5), JointBayesian(4)], ids=lambda s: type(s).__name__
)
def test_scorers_are_symmetric_and_agree_with_their_pairwise_form(rng, scorer):
    features = rng.normal(size=(5, 6)).astype(np.float32)
    variables = scorer.init(KEY, features, method=lambda s, x: s(s.project(x), s.project(x)))
    variables = jax.tree.map(lambda x: rng.uniform(0.1, 1, x.shape).astype(np.float32), variables)
    x = scorer.apply(variables, features, method="project")
    table = scorer.apply(variables, x, x, method="pairwise")
    np.testing.assert_allclose(table, table.T, atol=1e-4)
    np.testing.assert_allclose(np.diagonal(table, 1), scorer.apply(variables, x[:-1], x[1:]), atol=1e-4)


def test_joint_bayesian_recovers_the_true_likelihood_ratio(rng):
    between, within, labels = (
        np.diag([4.0, 1, 0.2]),
        np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 2.0]]),
        np.arange(9000) // 3,
    )
    x = rng.multivariate_normal(np.zeros(3), between, 3000)[labels] + rng.multivariate_normal(np.zeros(3), within, 9000)
    features = np.c_[x / 100, np.ones(9000)]  # Near a pole, scaling to unit length changes nothing.
    scorer, variables = fit_joint_bayesian(features, labels, components=3, shrinkage=0)
    embedded, total = scorer.apply(variables, features[:41], method="project"), between + within
    pairs = np.c_[x[:40], x[1:41]]
    one, two = (
        multivariate_normal(cov=np.block([[total, shared], [shared, total]])).logpdf(pairs)
        for shared in (between, 0 * between)
    )
    np.testing.assert_allclose(scorer.apply(variables, embedded[:-1], embedded[1:]), two - one, rtol=0.1, atol=0.15)


def test_equalisation_matches_opencv(rng):
    grey = rng.integers(60, 180, (20, 30), dtype=np.uint8)
    np.testing.assert_allclose(equalise(grey.ravel().astype(float)), cv2.equalizeHist(grey).ravel(), atol=0.51)
