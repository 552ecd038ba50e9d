import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from facejax import losses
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


@pytest.mark.parametrize("label", [-1, 3, 0.5])
def test_a_label_without_a_centre_is_never_a_finite_loss(label):
    features, centres, labels = np.eye(3, dtype=np.float32)[:2], np.eye(3, dtype=np.float32), np.array([0, label])
    with pytest.raises(ValueError, match="from 0 to 2"):
        identity_loss(features, centres, labels)
    assert np.isnan(jax.jit(identity_loss)(features, centres, labels)[0])


@pytest.mark.parametrize("half", [jnp.float16, jnp.bfloat16])
def test_half_precision_gives_the_same_losses(rng, half):
    a, b = (jnp.asarray(rng.normal(0, 40, (8, 128)), half) for _ in range(2))
    rows = jnp.arange(8)
    triplets = losses.Triplets(rows, jnp.roll(rows, 1), jnp.roll(rows, 2), rows >= 0)
    for loss in (
        lambda a, b: identity_loss(a, b, rows)[0],
        lambda a, b: identity_loss(a, b, rows, scale=None)[0],
        lambda a, b: similarity_loss(a, b, rows < 4, 900.0)[0],
        lambda a, b: losses.loss_of_triplets(a, triplets)[0],
        lambda a, b: losses.content_loss(a[None], b[None]),
        lambda a, b: losses.layer_style_loss(a[None], losses.gram_matrix(b[None])),
        lambda a, b: losses.total_variation(a[..., None]),
    ):
        np.testing.assert_allclose(loss(a, b), loss(a.astype(jnp.float32), b.astype(jnp.float32)), rtol=1e-5)


def test_minus_one_means_two_people():
    second, signs = np.array([[2.0], [1.0], [5.0]]), np.array([1, -1, -1])
    assert similarity_loss(np.zeros((3, 1)), second, signs, 4.0)[0] == pytest.approx((2**2 / 2 + 3**2 / 2 + 0) / 3)
    assert lowest_error_margin(np.array([1.0, 2.0, 5.0]), signs) == 1
