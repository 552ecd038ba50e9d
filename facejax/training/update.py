"""What is trained, and one step of training it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from facejax.ops.collectives import average, gather

Batch = dict[str, Any]
Metrics = dict[str, Any]


class State(NamedTuple):
    """All that changes during training."""

    params: Any
    extras: Any  # What changes without a gradient, such as batch statistics.
    optimizer: Any
    step: Any
    # False from the first step that was not finite. Nothing changes after it, so the host need not watch each step.
    finite: Any = np.True_


@dataclass(frozen=True)
class Task:
    """What to optimise.

    Attributes:
        objective: `(params, extras, batch, step, axis_name)` to `(loss, (extras, metrics))`, for one device's share.
        optimizer: Any of Optax's.
        batch: `(rng, plan)` to a whole batch: a dictionary of arrays, or of `FaceSet`s that stand for their pixels.
            The loop adds `keys`, a random key for each row, so that the result does not depend on the devices.
        steps: How many batches to train on.
        replan: `(rng, state)` to the arrays that `batch` draws on. They are checkpointed too.
        replan_every: The steps between its calls.
        diagnose: The metrics logged so far to a reason to stop, or None.
        validate: `state` to figures that are logged at every tenth of the steps. They change nothing.
        shared: Every process of a distributed run takes part.
        sparse: Names in `params`. If the batch has `rows`, a step sees and changes only those rows of them, along
            their last axis but one.
        settings: Whatever else tells it from other tasks. A checkpoint with other settings is refused.
    """

    objective: Callable[[Any, Any, Batch, Any, str | None], tuple[Any, tuple[Any, Metrics]]]
    optimizer: optax.GradientTransformation
    batch: Callable[[np.random.Generator, Any], Batch]
    steps: int
    replan: Callable[[np.random.Generator, State], Any] | None = None
    replan_every: int = 100
    diagnose: Callable[[list[Metrics]], str | None] = lambda history: None
    validate: Callable[[State], Metrics] | None = None
    shared: bool = False
    sparse: tuple[str, ...] = ()
    settings: str = ""

    def plan(self, seed: int, step: int, state: State) -> Any:
        """What `replan` makes at this step, if there is one."""
        return self.replan(np.random.default_rng((seed, step, 1)), state) if self.replan else {}

    def draw(self, seed: int, step: int, plan: Any) -> Batch:
        """This step's batch, with its keys."""
        rng = np.random.default_rng((seed, step))
        batch = self.batch(rng, plan)
        rows = len(jax.tree.leaves(batch)[0])
        return {**batch, "keys": rng.integers(2**32, size=(rows, 2), dtype=np.uint32)}

    def update(self, state: State, batch: Batch, axis_name: str | None) -> tuple[State, Metrics]:
        """One step, on one device."""
        if "rows" not in batch or not self.sparse:
            return self._update_all(state, batch, axis_name)
        rows = gather(batch["rows"], axis_name).ravel()
        shapes = {jax.tree_util.DictKey(name): state.params[name].shape for name in self.sparse}

        def is_sparse(path: Any, leaf: Any) -> bool:
            """Such a parameter, or one of the optimiser's averages for it."""
            return shapes.get(path[-1]) == leaf.shape

        def take(path: Any, whole: Any) -> Any:
            return whole.at[..., rows, :].get(mode="promise_in_bounds") if is_sparse(path, whole) else whole

        def put(path: Any, whole: Any, part: Any) -> Any:
            return whole.at[..., rows, :].set(part, mode="promise_in_bounds") if is_sparse(path, whole) else part

        new, metrics = self._update_all(jax.tree.map_with_path(take, state), batch, axis_name)
        return jax.tree.map_with_path(put, state, new), metrics

    def _update_all(self, state: State, batch: Batch, axis_name: str | None) -> tuple[State, Metrics]:
        differentiate = jax.value_and_grad(self.objective, has_aux=True)
        (loss, (extras, metrics)), gradients = differentiate(state.params, state.extras, batch, state.step, axis_name)
        gradients, metrics = average((gradients, {"loss": loss, **metrics}), axis_name)
        changes, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        new = State(optax.apply_updates(state.params, changes), extras, optimizer, state.step + 1)
        total = metrics["loss"] + sum(jnp.sum(gradient) for gradient in jax.tree.leaves(gradients))
        finite = state.finite & jnp.isfinite(total)
        kept = jax.tree.map(lambda after, before: jnp.where(finite, after, before), new, state)
        return kept._replace(finite=finite), metrics
