"""Losses that teach a network who is who: classification, and DeepID2's similarity loss."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from facejax.ops.distances import at_least_float32, root, unit


def identity_loss(
    features: Float[Array, "batch d"],
    centres: Float[Array, "people d"],
    labels: Int[Array, " batch"],
    *,
    scale: float | None = 24.0,
    margin: float | Array = 0.25,
    angle: float | Array | None = None,
) -> tuple[Array, Array]:
    """Cross-entropy over people, and the share classified rightly.

    The logit for person j is scale · (cos θⱼ − margin · [j is the label]) (CosFace, Wang et al. 2018).
    An `angle` in radians is first added to the label's θ (ArcFace, Deng et al. 2019). Either may differ by face.
    With `scale=None` it is the plain product of DeepID (Sun et al. 2014), without a margin.

    Labels count the rows of `centres` from 0. Any other is a `ValueError` or, under `jit`, makes the loss NaN.

    >>> loss, accuracy = identity_loss(jnp.eye(2), jnp.eye(2), jnp.arange(2), scale=1.0, margin=1.0)
    >>> round(float(loss), 3), float(accuracy)
    (0.693, 1.0)
    """
    if jnp.shape(labels) != jnp.shape(features)[:1]:
        raise ValueError(f"expected a label for each of {len(features)} features, not {jnp.shape(labels)}")
    features = at_least_float32(features)
    centres = at_least_float32(centres)
    own = jnp.arange(len(centres))[:, None] == jnp.asarray(labels)
    labels_fit = own.any(0).all()
    if not isinstance(labels_fit, jax.core.Tracer) and not labels_fit:
        raise ValueError(f"labels must be whole numbers from 0 to {len(centres) - 1}, one for each row of centres")
    if scale is None:
        logits = penalised = centres @ features.T
    else:
        lengths = jax.lax.rsqrt(jnp.sum(centres * centres, 1, keepdims=True) + 1e-12)
        logits = centres @ (scale * unit(features)).T * lengths
        penalty = scale * margin
        if angle is not None:
            own_logits = jnp.sum(jnp.where(own, logits, 0), 0)
            penalty += own_logits - scale * _cosine_of_sum(own_logits / scale, angle)
        penalised = logits - own * penalty
    loss = jnp.mean(jax.nn.logsumexp(penalised, 0) - jnp.sum(jnp.where(own, penalised, 0), 0))
    accuracy = jnp.mean(jnp.sum(jnp.where(own, logits, 0), 0) >= logits.max(0))
    return loss * jnp.where(labels_fit, 1, jnp.nan), accuracy


def _cosine_of_sum(cosine: Array, angle: float | Array) -> Array:
    """cos(θ + angle) from cos θ. Past π it would rise again and reward a worse face, so there it goes on falling."""
    theta = jnp.arccos(jnp.clip(cosine, -1 + 1e-6, 1 - 1e-6))  # The gradient is infinite at ±1.
    within = jnp.cos(jnp.maximum(0, theta + angle))
    return jnp.where(theta + angle <= jnp.pi, within, cosine - angle * jnp.sin(angle))


def similarity_loss(
    first: Float[Array, "pairs d"], second: Float[Array, "pairs d"], same: Bool[Array, " pairs"], margin: float | Array
) -> tuple[Array, Float[Array, " pairs"]]:
    """The mean of ½d² for one person and ½·max(0, margin − d)² for two (Sun et al. 2014), and the distances d.

    `same` is true or 1 for one person, and false, 0 or the paper's −1 for two.
    """
    distances = root(jnp.sum((at_least_float32(first) - second) ** 2, -1))
    return jnp.mean(jnp.where(jnp.asarray(same) > 0, distances, jnp.maximum(0, margin - distances)) ** 2) / 2, distances


def lowest_error_margin(distances: Float[Array, " pairs"], same: Bool[Array, " pairs"]) -> Array:
    """The distance that best separates these pairs. DeepID2 resets its margin to it: descent would drive it to 0."""
    order = jnp.argsort(distances)
    return distances[order[jnp.argmax(jnp.cumsum(jnp.where(same[order] > 0, 1, -1)))]]
