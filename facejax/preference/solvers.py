"""Logistic regression and the SVM on feature differences (chosen − other), without an intercept.

Both minimise ½‖w‖² + Σ costᵢ · loss(w · dᵢ + offsetᵢ), where a cost is scikit-learn's C, given for each row.

They are written here because scikit-learn's take no offsets, which carry the prior. They also compile, so that the
choice of the next question is one program, and a cost of 0 leaves a row out, so that cross-validation is one `vmap`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.losses.preference import preference_loss
from facejax.ops.distances import matmul

Differences = Float[Array, "pairs k"]
PerPair = Float[Array, " pairs"]
Weights = Float[Array, " k"]

_ROUNDING = 1e-6  # The least relative change of an objective that float32 can tell.
_MOST_NEWTON_STEPS = 50
_STEP_LENGTHS = 12  # The line search tries 1, ½, ¼ and so on.
_STEPS_BETWEEN_CHECKS = 20
_MOST_CHECKS = 1000


def curvature(differences: Differences, costs: PerPair, logits: PerPair) -> Float[Array, "k k"]:
    """The logistic objective's Hessian: the inverse of the weights' covariance, in Laplace's approximation."""
    row_weights = costs * jax.nn.sigmoid(logits) * jax.nn.sigmoid(-logits)
    return jnp.eye(differences.shape[1]) + matmul(differences.T * row_weights, differences)


class _Newton(NamedTuple):
    weights: Weights
    improving: Array
    steps: Array


@jax.jit
def logistic(differences: Differences, costs: PerPair, offsets: PerPair) -> Weights:
    """The weights for the logistic loss, by Newton's method with a line search."""

    def newton_step(state: _Newton) -> _Newton:
        logits = matmul(differences, state.weights) + offsets
        gradient = state.weights - matmul(costs * jax.nn.sigmoid(-logits), differences)
        direction = jax.scipy.linalg.solve(curvature(differences, costs, logits), gradient, assume_a="pos")
        change_of_logits = matmul(differences, direction)

        def objective(length: Array) -> Array:
            penalty = jnp.sum((state.weights - length * direction) ** 2) / 2
            return penalty + jnp.sum(costs * preference_loss(logits - length * change_of_logits))

        lengths = 0.5 ** jnp.arange(_STEP_LENGTHS)
        values = jax.vmap(objective)(lengths)
        longest_of_the_best = jnp.argmax(values <= values.min() * (1 + _ROUNDING))
        expected_gain = jnp.vdot(gradient, direction)
        return _Newton(
            weights=state.weights - lengths[longest_of_the_best] * direction,
            improving=expected_gain > _ROUNDING * values[longest_of_the_best],
            steps=state.steps + 1,
        )

    start = _Newton(jnp.zeros(differences.shape[1]), improving=jnp.array(True), steps=jnp.array(0))
    return lax.while_loop(
        lambda state: state.improving & (state.steps < _MOST_NEWTON_STEPS), newton_step, start
    ).weights


@jax.jit
def linear_svm(differences: Differences, costs: PerPair, offsets: PerPair, tolerance: float = 1e-4) -> Weights:
    """The weights for the hinge loss."""

    def times_kernel(alphas: PerPair) -> PerPair:
        return matmul(differences, matmul(alphas, differences))

    return matmul(_solve_dual(times_kernel, costs, offsets, tolerance), differences)


@jax.jit
def kernel_svm(
    kernel: Float[Array, "pairs pairs"], costs: PerPair, offsets: PerPair, tolerance: float = 1e-4
) -> PerPair:
    """Each training pair's coefficient, for the hinge loss."""
    return _solve_dual(lambda alphas: matmul(kernel, alphas), costs, offsets, tolerance)


class _Ascent(NamedTuple):
    alphas: PerPair
    lookahead: PerPair  # Where the next gradient is taken.
    since_restart: Array
    checks: Array


def _solve_dual(
    times_kernel: Callable[[PerPair], PerPair], costs: PerPair, offsets: PerPair, tolerance: float
) -> PerPair:
    """Maximise Σ α(1 − offset) − ½αᵀKα over 0 ≤ α ≤ cost, until the duality gap is within `tolerance`.

    This is accelerated projected gradient with restarts (O'Donoghue and Candès 2015).
    """
    wanted_margins = 1 - offsets
    step_size = 1 / (1.1 * _largest_eigenvalue(times_kernel, len(costs)) + 1e-12)

    def step(_: Array, state: _Ascent) -> _Ascent:
        gradient = wanted_margins - times_kernel(state.lookahead)
        alphas = jnp.clip(state.lookahead + step_size * gradient, 0, costs)
        overshot = jnp.vdot(state.lookahead - alphas, alphas - state.alphas) > 0
        since_restart = jnp.where(overshot, 0, state.since_restart + 1)
        momentum = since_restart / (since_restart + 3)
        return _Ascent(alphas, alphas + momentum * (alphas - state.alphas), since_restart, state.checks)

    def some_steps(state: _Ascent) -> _Ascent:
        return lax.fori_loop(0, _STEPS_BETWEEN_CHECKS, step, state)._replace(checks=state.checks + 1)

    def unfinished(state: _Ascent) -> Array:
        shortfalls = wanted_margins - times_kernel(state.alphas)
        duality_gap = jnp.sum(costs * jnp.maximum(shortfalls, 0) - state.alphas * shortfalls)
        dual_objective = jnp.vdot(state.alphas, wanted_margins + shortfalls) / 2
        return (duality_gap > tolerance * dual_objective) & (state.checks < _MOST_CHECKS)

    zeros = jnp.zeros_like(costs)
    return lax.while_loop(unfinished, some_steps, _Ascent(zeros, zeros, jnp.array(0.0), jnp.array(0))).alphas


def _largest_eigenvalue(times_matrix: Callable[[Array], Array], size: int) -> Array:
    """By power iteration, from a fixed start with no pattern in it."""
    start = jnp.cos(jnp.arange(size) ** 1.5)
    vector = lax.fori_loop(0, 20, lambda _, v: times_matrix(v / (jnp.linalg.norm(v) + 1e-30)), start)
    return jnp.linalg.norm(vector)
