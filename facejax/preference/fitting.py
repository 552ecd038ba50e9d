"""From choices to a head, with regularisation chosen by cross-validation over faces."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from facejax.errors import FacejaxError
from facejax.models.preference import KernelHead, LinearHead, odd_rbf
from facejax.ops.distances import matmul
from facejax.preference.choices import Wins
from facejax.preference.faces import sides
from facejax.preference.solvers import kernel_svm, linear_svm, logistic

METHODS = ("logistic", "svm", "rbf")
MOST_RBF_CHOICES = 20_000
_TRIED_COSTS = np.array([0.01, 0.03, 0.1, 0.3, 1.0, 3.0], np.float32)
_FOLDS = 5
_LEAST_TEST_PAIRS = 30  # With fewer, cross-validation would choose by luck, and `_USUAL_COST` is taken.
_USUAL_COST = 0.3
_GAMMA = 0.25  # Coordinates have a total variance of 1, so two differences lie a squared distance of 4 apart.
_PRIOR_RIDGE = 0.3
_PRIOR_SLOPE = 2.0  # Logits for each standard deviation of the other raters' scores.


class Head(NamedTuple):
    """A module that compares two faces' coordinates, its parameters, and the C that they were fitted with."""

    module: nn.Module
    params: Any
    cost: float = 0.0

    def __call__(self, a: Any, b: Any) -> np.ndarray:
        """Logits that `a` is preferred."""
        return np.asarray(_logits(self.module, self.params, a, b))


@jax.jit(static_argnums=0)
def _logits(module: nn.Module, params: Any, a: Array, b: Array) -> Any:
    return module.apply({"params": params}, a, b)


@dataclass(frozen=True)
class Problem:
    """The faces that a model may learn from."""

    coordinates: Float[np.ndarray, "faces k"]
    family: Int[np.ndarray, "faces 2"]  # The two people in each face; see `parents`.
    consensus: Float[np.ndarray, " faces"]  # Other raters' scores, for the prior. NaN where there are none.

    def prior(self, usable: np.ndarray | bool = True) -> np.ndarray:
        """Weights that predict the other raters' consensus, by ridge regression on the usable faces."""
        rated = usable & ~np.isnan(self.consensus)
        if not rated.any():
            return np.zeros(self.coordinates.shape[1], np.float32)
        return _PRIOR_SLOPE * np.asarray(_ridge(self.coordinates, np.nan_to_num(self.consensus), rated))


@jax.jit
def _ridge(coordinates: Array, scores: Array, rated: Array) -> Array:
    centred = coordinates - coordinates.mean(0, where=rated[:, None])
    x = jnp.where(rated[:, None], centred, 0)
    return jnp.linalg.solve(matmul(x.T, x) + _PRIOR_RIDGE * jnp.eye(x.shape[1]), matmul(scores, x))


def differences_of(coordinates: np.ndarray, wins: Wins) -> Float[np.ndarray, "padded k"]:
    """Chosen − other, padded with zeros to one of a few lengths, so that few are compiled. Zeros affect no solver."""
    differences = coordinates[wins[:, 0]] - coordinates[wins[:, 1]]
    length = 256 if len(wins) <= 256 else 1024 * math.ceil(len(wins) / 1024)
    return np.pad(differences, ((0, length - len(wins)), (0, 0)))


def fit_head(problem: Problem, wins: Wins, method: str = "logistic", cost: float = 0.0, seed: int = 0) -> Head:
    """Learn how the choices depart from the prior.

    Args:
        problem: The faces.
        wins: The choices.
        method: One of `METHODS`.
        cost: scikit-learn's C. At 0 it is cross-validated.
        seed: For the folds.
    """
    if method == "rbf" and len(wins) > MOST_RBF_CHOICES:
        raise FacejaxError(f"the RBF kernel takes at most {MOST_RBF_CHOICES} choices; use logistic or svm")
    differences = differences_of(problem.coordinates, wins)
    prior = problem.prior()
    cost = cost or _cross_validate(problem, wins, differences, method, seed)
    is_choice = np.arange(len(differences)) < len(wins)
    solution = np.asarray(_fit_once(method, differences, np.float32(cost) * is_choice, differences @ prior))
    if method != "rbf":
        return Head(LinearHead(), {"weights": prior + solution}, cost)
    params = {"differences": differences, "alphas": solution, "linear": {"weights": prior}}
    return Head(KernelHead(len(differences), _GAMMA), params, cost)


def _design_matrix(method: str, differences: Array) -> Array:
    """What a solution is multiplied by to give each pair's logit."""
    return odd_rbf(differences, differences, _GAMMA) if method == "rbf" else differences


def _solve(method: str, design: Array, costs: Array, offsets: Array, tolerance: float) -> Array:
    if method == "logistic":
        return logistic(design, costs, offsets)
    return (kernel_svm if method == "rbf" else linear_svm)(design, costs, offsets, tolerance)


@jax.jit(static_argnums=0)
def _fit_once(method: str, differences: Array, costs: Array, offsets: Array) -> Array:
    return _solve(method, _design_matrix(method, differences), costs, offsets, tolerance=1e-4)


@jax.jit(static_argnums=0)
def _logits_by_fold(
    method: str, differences: Array, trained: Bool[Array, "folds pairs"], offsets: Float[Array, "folds pairs"]
) -> Float[Array, "costs folds pairs"]:
    """Every pair's logit, after fitting to each fold's training pairs at each of `_TRIED_COSTS`."""
    design = _design_matrix(method, differences)

    def one_fold(fold: tuple[Array, Array]) -> Array:
        is_trained, own_offsets = fold

        def at_cost(cost: Array) -> Array:
            return _solve(method, design, cost * is_trained, own_offsets, tolerance=1e-2)

        return matmul(jax.vmap(at_cost)(jnp.asarray(_TRIED_COSTS)), design.T) + own_offsets

    return jax.lax.map(one_fold, (trained, offsets)).swapaxes(0, 1)


def _cross_validate(problem: Problem, wins: Wins, differences: np.ndarray, method: str, seed: int) -> float:
    """Each fold trains on pairs without its people, even in the prior, and is tested on pairs wholly of them."""
    people = np.random.default_rng(seed).permutation(np.unique(problem.family[wins]))
    trained = np.zeros((_FOLDS, len(differences)), bool)
    tested = np.zeros((_FOLDS, len(differences)), bool)
    offsets = np.zeros((_FOLDS, len(differences)), np.float32)
    for fold in range(_FOLDS):
        usable, held_out = sides(problem.family, people[fold::_FOLDS])
        trained[fold, : len(wins)] = usable[wins].all(1)
        tested[fold, : len(wins)] = held_out[wins].all(1)
        offsets[fold] = differences @ problem.prior(usable)
    if tested.sum() < _LEAST_TEST_PAIRS:
        return _USUAL_COST
    logits = np.asarray(_logits_by_fold(method, differences, trained, offsets))[:, tested]
    # The mean logit over their size ranks the costs as accuracy does, with far less noise.
    merit = logits.mean(1) / (np.sqrt(np.mean(logits**2, 1)) + 1e-30)
    return float(_TRIED_COSTS[np.argmax(merit)])
