"""The losses of style transfer (Gatys, Ecker and Bethge 2016), for one image's activations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.ops.distances import at_least_float32, matmul

Activations = Float[Array, "height width channels"]


def content_loss(generated: Activations, content: Activations) -> Array:
    """½‖a(C) − a(G)‖²."""
    return jnp.sum((at_least_float32(generated) - content) ** 2) / 2


@jax.custom_jvp
def _products(rows: Array) -> Array:
    return matmul(rows.T, rows)


@_products.defjvp
def _products_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    half = matmul(primals[0].T, tangents[0])  # By symmetry, the gradient then takes one product and not two.
    return _products(*primals), half + half.T


def gram_matrix(activations: Activations) -> Float[Array, "channels channels"]:
    """Σᵢⱼ aᵢⱼₖ·aᵢⱼₖ′ divided by the number of places, so that images of different sizes compare.

    >>> gram_matrix(jnp.array([[[1.0, 2.0], [3.0, 0.0]]])).tolist()
    [[5.0, 1.0], [1.0, 2.0]]
    """
    rows = at_least_float32(activations).reshape(-1, activations.shape[-1])
    return _products(rows) / len(rows)


def layer_style_loss(generated: Activations, style_gram: Float[Array, "channels channels"]) -> Array:
    """Σ(G(S) − G(G))² / (2·n_H·n_W·n_C)², given the style's `gram_matrix`."""
    return jnp.sum((gram_matrix(generated) - style_gram) ** 2) / (2 * len(style_gram)) ** 2


def total_variation(image: Float[Array, "height width channels"], power: int = 2) -> Array:
    """Σ|Δ|ᵖ over neighbouring pixels, across and down."""
    image = at_least_float32(image)
    return jnp.sum(jnp.abs(image[1:] - image[:-1]) ** power) + jnp.sum(jnp.abs(image[:, 1:] - image[:, :-1]) ** power)
