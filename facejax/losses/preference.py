"""The loss of a choice between two faces."""

import jax
from jaxtyping import Array, Float


def preference_loss(logits: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """−log σ(logit), for logits that the chosen face beats the other (Bradley and Terry 1952).

    >>> round(float(preference_loss(0.0)), 3)
    0.693
    """
    return jax.nn.softplus(-logits)
