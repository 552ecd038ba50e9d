"""Choosing the pair whose answer would teach the model most."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from facejax.ops.distances import matmul
from facejax.preference.choices import Wins
from facejax.preference.faces import kinds, some_pairs
from facejax.preference.fitting import Problem, differences_of
from facejax.preference.solvers import curvature, logistic

_CANDIDATES = 4096
_COST = 3.0


def next_pair(
    problem: Problem, wins: Wins, asked: Int[np.ndarray, "n 2"], rng: np.random.Generator
) -> Int[np.ndarray, "2"] | None:
    """A pair that is not among `asked`, with its sides at random; None when none is left.

    Where there are averaged faces, the three kinds of pair take turns.
    """
    count = len(problem.coordinates)
    candidates = some_pairs(rng, np.arange(count), _CANDIDATES + len(asked))
    candidates = candidates[~np.isin(candidates @ (count, 1), np.sort(asked) @ (count, 1))][:_CANDIDATES]
    if not len(candidates):
        return None
    kind = kinds(problem.family, candidates)
    present = np.unique(kind)
    candidates = np.resize(candidates[kind == present[len(asked) % len(present)]], (_CANDIDATES, 2))
    differences = differences_of(problem.coordinates, wins)
    best = _most_informative(
        problem.coordinates, candidates, differences, _COST * (np.arange(len(differences)) < len(wins)), problem.prior()
    )
    return rng.permutation(candidates[int(best)])


@jax.jit
def _most_informative(coordinates: Array, candidates: Array, differences: Array, costs: Array, prior: Array) -> Array:
    """The answer that would narrow the weights' posterior most: a close call, in a direction that is still unsure."""
    weights = prior + logistic(differences, costs, matmul(differences, prior))
    covariance = _COST * jnp.linalg.inv(curvature(differences, costs, matmul(differences, weights)))
    steps = coordinates[candidates[:, 0]] - coordinates[candidates[:, 1]]
    variances = jnp.sum(matmul(steps, covariance) * steps, 1)
    chances = jax.nn.sigmoid(matmul(steps, weights) / jnp.sqrt(1 + jnp.pi * variances / 8))
    return jnp.argmax(chances * (1 - chances) * variances)
