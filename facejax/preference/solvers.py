"""Logistic regression and the SVM on feature differences (chosen − other), without an intercept.

Both minimise ½‖w‖² + Σ costᵢ · loss(w · dᵢ + offsetᵢ). A cost is scikit-learn's C, given for each row, and 0 leaves
the row out: cross-validation is then one `vmap`, and padding changes nothing.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.losses.preference import preference_loss
from facejax.ops.distances import matmul

Differences = Float[Array, "pairs k"]
PerPair = Float[Array, " pairs"]


def curvature(differences: Differences, costs: PerPair, logits: PerPair) -> Float[Array, "k k"]:
    """The logistic objective's Hessian: the inverse of the weights' covariance, in Laplace's approximation."""
    weights = costs * jax.nn.sigmoid(logits) * jax.nn.sigmoid(-logits)
    return jnp.eye(differences.shape[1]) + matmul(differences.T * weights, differences)


@jax.jit
def logistic(differences: Differences, costs: PerPair, offsets: PerPair) -> Float[Array, " k"]:
    """The weights, by Newton's method."""
    lengths = 0.5 ** jnp.arange(12.0)

    def newton(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, _, count = state
        logits = matmul(differences, weights) + offsets
        gradient = weights - matmul(costs * jax.nn.sigmoid(-logits), differences)
        step = jax.scipy.linalg.solve(curvature(differences, costs, logits), gradient, assume_a="pos")
        tried = weights - lengths[:, None] * step
        values = jnp.sum(tried**2, 1) / 2 + jnp.sum(
            costs * preference_loss(logits - lengths[:, None] * matmul(differences, step)), 1
        )
        # The longest step that rounding cannot tell from the best.
        best = jnp.argmax(values <= values.min() * (1 + 1e-6))
        return tried[best], jnp.vdot(gradient, step) > 1e-6 * values[best], count + 1

    start = (jnp.zeros(differences.shape[1]), jnp.array(True), jnp.array(0))
    return lax.while_loop(lambda state: state[1] & (state[2] < 50), newton, start)[0]


@jax.jit
def linear_svm(
    differences: Differences, costs: PerPair, offsets: PerPair, tolerance: float = 1e-4
) -> Float[Array, " k"]:
    """The weights, for the hinge loss."""
    return matmul(
        _dual(lambda alphas: matmul(differences, matmul(alphas, differences)), costs, offsets, tolerance), differences
    )


@jax.jit
def kernel_svm(
    kernel: Float[Array, "pairs pairs"], costs: PerPair, offsets: PerPair, tolerance: float = 1e-4
) -> PerPair:
    """Each training pair's coefficient, for the hinge loss."""
    return _dual(lambda alphas: matmul(kernel, alphas), costs, offsets, tolerance)


def _dual(apply: Callable[[Array], Array], costs: PerPair, offsets: PerPair, tolerance: float) -> PerPair:
    """Maximise Σ α(1 − offset) − ½αᵀKα over 0 ≤ α ≤ cost, until the duality gap is within `tolerance`.

    This is accelerated projected gradient with restarts (O'Donoghue and Candès 2015).
    """
    probe = lax.fori_loop(
        0, 20, lambda _, v: apply(v / (jnp.linalg.norm(v) + 1e-30)), jnp.cos(jnp.arange(len(costs)) ** 1.5)
    )
    rate, wanted = 1 / (1.1 * jnp.linalg.norm(probe) + 1e-12), 1 - offsets

    def step(_: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        alphas, ahead, run = state
        new = jnp.clip(ahead + rate * (wanted - apply(ahead)), 0, costs)
        run = jnp.where(jnp.vdot(ahead - new, new - alphas) > 0, 0, run + 1)
        return new, new + run / (run + 3) * (new - alphas), run

    def unfinished(carry: tuple[tuple[Array, Array, Array], Array]) -> Array:
        alphas = carry[0][0]
        short = wanted - apply(alphas)
        gap = jnp.sum(costs * jnp.maximum(short, 0) - alphas * short)
        return (gap > tolerance * jnp.vdot(alphas, wanted + short) / 2) & (carry[1] < 1000)

    start = ((jnp.zeros_like(costs), jnp.zeros_like(costs), jnp.array(0.0)), jnp.array(0))
    return lax.while_loop(unfinished, lambda carry: (lax.fori_loop(0, 20, step, carry[0]), carry[1] + 1), start)[0][0]
