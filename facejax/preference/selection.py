"""Choosing the pair whose answer would teach the model most."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from facejax.ops.distances import matmul
from facejax.preference.choices import Wins
from facejax.preference.faces import kinds, some_pairs
from facejax.preference.features import fit_basis
from facejax.preference.fitting import Problem, differences_of
from facejax.preference.solvers import curvature, logistic
from facejax.recognition.embedder import Embedder

_CANDIDATES = 4096
_COST = 3.0


def selection_problem(model: Embedder, embeddings: Float[np.ndarray, "n d"], family: np.ndarray) -> Problem:
    """What the rating page picks pairs on: all the faces, and no prior."""
    return Problem(np.asarray(fit_basis(model, embeddings)(embeddings)), family, np.full(len(family), np.nan))


def next_pair(
    problem: Problem, wins: Wins, asked: Int[np.ndarray, "n 2"], rng: np.random.Generator
) -> Int[np.ndarray, "2"] | None:
    """A pair that is not among `asked`, with its sides at random; None when none is left.

    Where there are averaged faces, it is of the kind that has been asked least.
    """
    count = len(problem.coordinates)
    candidates = some_pairs(rng, np.arange(count), _CANDIDATES + len(asked))
    candidates = candidates[~np.isin(candidates @ (count, 1), np.sort(asked) @ (count, 1))][:_CANDIDATES]
    if not len(candidates):
        return None
    kind = kinds(problem.family, candidates)
    present = np.unique(kind)
    times_asked = np.bincount(kinds(problem.family, asked), minlength=3)
    candidates = np.resize(candidates[kind == present[np.argmin(times_asked[present])]], (_CANDIDATES, 2))
    return rng.permutation(candidates[np.argmax(information(problem, wins, candidates))])


def information(problem: Problem, wins: Wins, candidates: Int[np.ndarray, "n 2"]) -> Float[np.ndarray, " n"]:
    """How much each answer would narrow the weights' posterior: most for a close call, in an unsure direction."""
    differences = differences_of(problem.coordinates, wins)
    costs = _COST * (np.arange(len(differences)) < len(wins))
    return np.asarray(_information(problem.coordinates, candidates, differences, costs, problem.prior()))


@jax.jit
def _information(coordinates: Array, candidates: Array, differences: Array, costs: Array, prior: Array) -> Array:
    weights = prior + logistic(differences, costs, matmul(differences, prior))
    covariance = _COST * jnp.linalg.inv(curvature(differences, costs, matmul(differences, weights)))
    steps = coordinates[candidates[:, 0]] - coordinates[candidates[:, 1]]
    variances = jnp.sum(matmul(steps, covariance) * steps, 1)
    chances = jax.nn.sigmoid(matmul(steps, weights) / jnp.sqrt(1 + jnp.pi * variances / 8))
    return chances * (1 - chances) * variances
