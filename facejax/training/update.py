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
_CENTRES = jax.tree_util.DictKey("centres")  # In the parameters, and in the optimiser's copies of their tree.


class State(NamedTuple):
    params: Any
    extras: Any  # What changes without a gradient, such as batch statistics.
    optimizer: Any
    step: Any
    # False from the first step that was not finite. Nothing changes after it, so the host need not watch each step.
    finite: Any = np.True_


@dataclass(frozen=True)
class Task:
    """What to optimise.

    `objective(params, extras, batch, step, axis_name)` returns `(loss, (extras, metrics))` for one device's share.
    `batch(rng, plan)` draws a whole batch of arrays, or of `FaceSet`s that stand for their pixels. The loop adds
    `batch["keys"]`, a random key for each row, so that the result does not depend on the number of devices. If there
    is a `batch["rows"]`, the step sees and changes only those rows of `params["centres"]`.
    """

    objective: Callable[[Any, Any, Batch, Any, str | None], tuple[Any, tuple[Any, Metrics]]]
    optimizer: optax.GradientTransformation
    batch: Callable[[np.random.Generator, Any], Batch]
    steps: int
    # `replan(rng, state)` makes arrays that `batch` draws on, every `replan_every` steps. They are checkpointed too.
    replan: Callable[[np.random.Generator, State], Any] | None = None
    replan_every: int = 100
    # Given the metrics logged so far, a reason to stop, or None.
    diagnose: Callable[[list[Metrics]], str | None] = lambda history: None
    shared: bool = False  # Every process of a distributed run takes part.
    settings: str = ""  # Whatever else tells it from other tasks. A checkpoint with other settings is refused.

    def plan(self, seed: int, step: int, state: State) -> Any:
        """What `replan` makes at this step, if there is one."""
        return self.replan(np.random.default_rng((seed, step, 1)), state) if self.replan else {}

    def draw(self, seed: int, step: int, plan: Any) -> Batch:
        """This step's batch, with its keys."""
        rng = np.random.default_rng((seed, step))
        batch = self.batch(rng, plan)
        return {**batch, "keys": rng.integers(2**32, size=(len(jax.tree.leaves(batch)[0]), 2), dtype=np.uint32)}

    def update(self, state: State, batch: Batch, axis_name: str | None) -> tuple[State, Metrics]:
        if "rows" not in batch:
            return self._update_all(state, batch, axis_name)
        rows = gather(batch["rows"], axis_name).ravel()

        def take(path: Any, whole: Any) -> Any:
            return whole.at[..., rows, :].get(mode="promise_in_bounds") if _CENTRES in path else whole

        def put(path: Any, whole: Any, part: Any) -> Any:
            return whole.at[..., rows, :].set(part, mode="promise_in_bounds") if _CENTRES in path else part

        new, metrics = self._update_all(jax.tree.map_with_path(take, state), batch, axis_name)
        return jax.tree.map_with_path(put, state, new), metrics

    def _update_all(self, state: State, batch: Batch, axis_name: str | None) -> tuple[State, Metrics]:
        differentiate = jax.value_and_grad(self.objective, has_aux=True)
        (loss, (extras, metrics)), gradients = differentiate(state.params, state.extras, batch, state.step, axis_name)
        gradients, metrics = average((gradients, {"loss": loss, **metrics}), axis_name)
        changes, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        new = State(optax.apply_updates(state.params, changes), extras, optimizer, state.step + 1)
        finite = state.finite & jnp.isfinite(metrics["loss"] + sum(map(jnp.sum, jax.tree.leaves(gradients))))
        return jax.tree.map(lambda a, b: jnp.where(finite, a, b), new, state)._replace(finite=finite), metrics
