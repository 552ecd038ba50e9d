"""Heads that say which of two faces is preferred. Each gives a logit for the first, which swapping them negates."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.ops.distances import matmul

Coordinates = Float[Array, "n k"]


class LinearHead(nn.Module):
    """w · (a − b)."""

    @nn.compact
    def __call__(self, a: Coordinates, b: Coordinates) -> Float[Array, " n"]:
        return matmul(a - b, self.param("weights", nn.initializers.zeros, a.shape[-1:]))


def odd_rbf(differences: Float[Array, "n k"], others: Float[Array, "m k"], gamma: float) -> Float[Array, "n m"]:
    """k(d, e) − k(d, −e) for the Gaussian kernel k: as if every choice had also been seen the other way round."""
    lengths = jnp.sum(differences**2, 1)[:, None] + jnp.sum(others**2, 1)
    products = 2 * matmul(differences, others.T)
    return jnp.exp(-gamma * (lengths - products)) - jnp.exp(-gamma * (lengths + products))


class KernelHead(nn.Module):
    """An SVM's sum over its training differences, beside a linear term for the prior."""

    supports: int
    gamma: float

    @nn.compact
    def __call__(self, a: Coordinates, b: Coordinates) -> Float[Array, " n"]:
        differences = self.param("differences", nn.initializers.zeros, (self.supports, a.shape[-1]))
        alphas = self.param("alphas", nn.initializers.zeros, (self.supports,))
        return LinearHead(name="linear")(a, b) + matmul(odd_rbf(a - b, differences, self.gamma), alphas)


class DenseHead(nn.Module):
    """Dense layers on both faces side by side, in both orders, beside a linear term. They start silent."""

    hidden: int = 64

    @nn.compact
    def __call__(self, a: Coordinates, b: Coordinates) -> Float[Array, " n"]:
        hidden = nn.Dense(self.hidden)
        output = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros)
        forward, backward = (output(nn.relu(hidden(jnp.concatenate(pair, -1))))[..., 0] for pair in ([a, b], [b, a]))
        return LinearHead(name="linear")(a, b) + (forward - backward)
