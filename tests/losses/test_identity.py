import numpy as np
import pytest
from scipy.special import log_softmax

from facejax.losses import identity_loss, lowest_error_margin, similarity_loss


@pytest.mark.parametrize("scale", [None, 16.0])
def test_identity_loss_matches_the_formula(rng, scale):
    features, centres, labels = rng.normal(size=(8, 5)), rng.normal(size=(3, 5)), rng.integers(3, size=8)
    logits = penalised = features @ centres.T
    if scale:
        logits = logits / np.linalg.norm(features, axis=1)[:, None] / np.linalg.norm(centres, axis=1)
        penalised = scale * (logits - 0.3 * np.eye(3)[labels])
    loss, accuracy = identity_loss(features, centres, labels, scale=scale, margin=0.3)
    assert loss == pytest.approx(-log_softmax(penalised, 1)[np.arange(8), labels].mean(), rel=1e-3)
    assert accuracy == np.mean(logits.argmax(1) == labels)


def test_similarity_loss_pulls_one_person_and_pushes_two_to_the_margin():
    loss, _ = similarity_loss(np.zeros((3, 1)), np.array([[2.0], [1.0], [5.0]]), np.array([True, False, False]), 4.0)
    assert loss == pytest.approx((2**2 / 2 + 3**2 / 2 + 0) / 3)


def test_the_margin_has_the_lowest_error(rng):
    same = rng.random(60) < 0.5
    distances = (rng.normal(size=60) + 2 * ~same).astype(np.float32)
    errors = [np.sum((distances <= threshold) != same) for threshold in distances]
    assert np.sum((distances <= lowest_error_margin(distances, same)) != same) == min(errors)
