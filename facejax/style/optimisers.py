"""Minimising over pixels, with one evaluation of the loss a step.

The state is a tree of arrays: `point` is where to evaluate next, and `best` is the best place so far.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from facejax.ops.distances import matmul

_HISTORY_BYTES = 1 << 29
_CHROMA = 0.65


class Search(NamedTuple):
    """An optimisation under way, with the best point that it has seen."""

    point: Array
    best: Array
    best_loss: Array
    length: Array  # Of the next step, relative to the optimiser's own.
    inner: Any


def precondition(change: Array) -> Array:
    """From the optimiser's variables to a change of pixels.

    Departs from the paper: the loss is far more curved for fine detail than for broad areas, and somewhat more
    for hue than for brightness, so the variables are cosine coefficients, scaled to even that out. The minimum stays
    where it is.
    """
    height, width, _ = change.shape
    frequency = jnp.hypot(jnp.arange(height)[:, None] / height, jnp.arange(width) / width)
    x = (change / jnp.sqrt(frequency + 0.01)[..., None]).transpose(2, 0, 1)
    x = _CHROMA * x + (1 - _CHROMA) * x.mean(0)
    return matmul(matmul(_cosines(height).T, x), _cosines(width)).transpose(1, 2, 0)


def _cosines(size: int) -> Array:
    k = jnp.arange(size)
    angles = (k[:, None] * (2 * k + 1)) % (4 * size) * (np.pi / (2 * size))
    return jnp.cos(angles) * jnp.sqrt(jnp.where(k == 0, 1, 2) / size)[:, None]


def _transformation(name: str, size: int) -> optax.GradientTransformation:
    if name == "lbfgs":
        return optax.scale_by_lbfgs(int(np.clip(_HISTORY_BYTES // (8 * size), 5, 20)))
    return optax.scale_by_adam(b2=0.99, eps=1e-16) if name == "adam" else optax.identity()


@jax.jit(static_argnums=0)
def begin(name: str, like: Array) -> Search:
    """A search by the optimiser of this name, from zeros in the shape of `like`."""
    zeros = jnp.zeros_like(like)
    return Search(zeros, zeros, jnp.float32(jnp.inf), jnp.float32(1), _transformation(name, like.size).init(zeros))


@jax.jit(static_argnums=0, donate_argnums=1)
def advance(name: str, search: Search, loss: Array, gradient: Array, learning_rate: float) -> Search:
    """Take in the loss and gradient at `search.point`, and choose the next point."""
    transformation = _transformation(name, gradient.size)
    first = jnp.isinf(search.best_loss)
    better = loss < search.best_loss
    kept = search._replace(
        best=jnp.where(better, search.point, search.best), best_loss=jnp.where(better, loss, search.best_loss)
    )

    def step(search: Search, size: float) -> Search:
        direction, inner = transformation.update(gradient, search.inner, search.point)
        length = jnp.where(
            first, size / (jnp.sqrt(jnp.mean(direction**2)) + 1e-30), 1 if name == "lbfgs" else search.length
        )
        return search._replace(point=search.point - length * direction, length=length, inner=inner)

    if name != "lbfgs":
        return step(kept, learning_rate)

    # A line search would cost more evaluations than it saves. Take whole steps, back off from one that does harm, and
    # press on past negative curvature, which would spoil the memory.
    moved = search.point - search.inner.params
    harmful = ~(loss <= 1.02 * search.best_loss)
    curved = first | (jnp.vdot(moved, gradient - search.inner.updates) > 0)

    def retry(search: Search) -> Search:
        return search._replace(
            point=jnp.where(harmful, search.best + 0.3 * (search.point - search.best), search.point + moved)
        )

    return jax.lax.cond(~harmful & curved, lambda search: step(search, 0.005), retry, kept)
