"""From choices to a head, with regularisation chosen by cross-validation over faces."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from facejax.errors import FacejaxError
from facejax.models.preference import KernelHead, LinearHead, odd_rbf
from facejax.ops.distances import matmul
from facejax.preference.choices import Wins
from facejax.preference.faces import sides
from facejax.preference.solvers import kernel_svm, linear_svm, logistic

METHODS = ("logistic", "svm", "rbf")
MOST_RBF_CHOICES = 20_000
_COSTS = np.array([0.01, 0.03, 0.1, 0.3, 1.0, 3.0], np.float32)
_FOLDS = 5
_GAMMA = 0.25  # Coordinates have a total variance of 1, so two differences lie a squared distance of 4 apart.
_PRIOR_RIDGE, _PRIOR_SLOPE = 0.3, 2.0


class Head(NamedTuple):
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
    family: Int[np.ndarray, "faces 2"]
    consensus: Float[np.ndarray, " faces"]  # Other raters' scores, for the prior. NaN where there are none.

    def prior(self, usable: np.ndarray | bool = True) -> np.ndarray:
        """Weights that predict the other raters' consensus, by ridge regression on the usable faces."""
        rated = usable & ~np.isnan(self.consensus)
        if not rated.any():
            return np.zeros(self.coordinates.shape[1], np.float32)
        return np.asarray(_ridge(self.coordinates, np.nan_to_num(self.consensus), rated))


@jax.jit
def _ridge(coordinates: Array, scores: Array, rated: Array) -> Array:
    x = jnp.where(rated[:, None], coordinates - coordinates.mean(0, where=rated[:, None]), 0)
    return _PRIOR_SLOPE * jnp.linalg.solve(matmul(x.T, x) + _PRIOR_RIDGE * jnp.eye(x.shape[1]), matmul(scores, x))


def differences_of(coordinates: np.ndarray, wins: Wins) -> Float[np.ndarray, "padded k"]:
    """Chosen − other, padded with zeros to one of a few lengths. Zero rows have no effect on any solver."""
    step = 256 if len(wins) <= 256 else 1024
    return np.pad(
        coordinates[wins[:, 0]] - coordinates[wins[:, 1]],
        ((0, step * max(1, -(-len(wins) // step)) - len(wins)), (0, 0)),
    )


def fit_head(problem: Problem, wins: Wins, method: str = "logistic", cost: float = 0.0, seed: int = 0) -> Head:
    """`method` is one of `METHODS`. `cost` is scikit-learn's C; at 0 it is cross-validated."""
    if method == "rbf" and len(wins) > MOST_RBF_CHOICES:
        raise FacejaxError(f"the RBF kernel takes at most {MOST_RBF_CHOICES} choices; use logistic or svm")
    differences, prior = differences_of(problem.coordinates, wins), problem.prior()
    cost = cost or _cross_validate(problem, wins, differences, method, seed)
    costs = np.float32(cost) * (np.arange(len(differences)) < len(wins))
    solution = np.asarray(_solve(method, differences, costs[None, None], (differences @ prior)[None], 1e-4)[0][0, 0])
    if method == "rbf":
        return Head(
            KernelHead(len(differences), _GAMMA),
            {"differences": differences, "alphas": solution, "linear": {"weights": prior}},
            cost,
        )
    return Head(LinearHead(), {"weights": prior + solution}, cost)


@jax.jit(static_argnums=0)
def _solve(
    method: str,
    differences: Array,
    costs: Float[Array, "folds costs pairs"],
    offsets: Float[Array, "folds pairs"],
    tolerance: float,
) -> tuple[Array, Array]:
    """The solution for each fold and cost, and its logits on every pair."""
    basis = odd_rbf(differences, differences, _GAMMA) if method == "rbf" else differences
    solver = (
        logistic
        if method == "logistic"
        else partial(kernel_svm if method == "rbf" else linear_svm, tolerance=tolerance)
    )
    solutions = jax.lax.map(
        lambda fold: jax.vmap(lambda costs: solver(basis, costs, fold[1]))(fold[0]), (costs, offsets)
    )
    return solutions, matmul(solutions, basis.T) + offsets[:, None]


def _cross_validate(problem: Problem, wins: Wins, differences: np.ndarray, method: str, seed: int) -> float:
    """Each fold trains on pairs without its people, even in the prior, and is tested on pairs wholly of them."""
    people = np.random.default_rng(seed).permutation(np.unique(problem.family[wins]))
    folds = [sides(problem.family, people[fold::_FOLDS]) for fold in range(_FOLDS)]
    padding = ((0, 0), (0, len(differences) - len(wins)))
    trained, tested = (np.pad([fold[side][wins].all(1) for fold in folds], padding) for side in (0, 1))
    if tested.sum() < 30:
        return 0.3  # Too few to go by.
    offsets = np.stack([differences @ problem.prior(usable) for usable, _ in folds])
    logits = np.asarray(_solve(method, differences, trained[:, None] * _COSTS[:, None], offsets, 1e-2)[1]).swapaxes(
        0, 1
    )[:, tested]
    # The mean logit over their size ranks the costs as accuracy does, with far less noise.
    return float(_COSTS[np.argmax(logits.mean(1) / (np.sqrt(np.mean(logits**2, 1)) + 1e-30))])
