"""The training loop."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from facejax.errors import FacejaxError, TrainingError
from facejax.interrupts import deferred_interrupt
from facejax.io import checkpoints
from facejax.io.atomic import write_text
from facejax.ops.collectives import average
from facejax.progress import note, progress
from facejax.training.devices import Devices

Batch = dict[str, Any]
Metrics = dict[str, Any]
LOG_EVERY = 10


class State(NamedTuple):
    params: Any
    extras: Any  # What changes without a gradient, such as batch statistics.
    optimizer: Any
    step: Any


@dataclass(frozen=True)
class Task:
    """What to optimise.

    `objective(params, extras, batch, step, axis_name)` returns `(loss, (extras, metrics))` for one device's share.
    `batch(rng, plan)` draws a whole batch; the loop adds `batch["keys"]`, a random key for each row, so that the
    result does not depend on the number of devices.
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


def train(task: Task, params: Any, extras: Any, folder: Path, seed: int, checkpoint_seconds: float = 60) -> State:
    """Run the task, or go on from its checkpoint in `folder`, and write `metrics.jsonl` there on the way.

    Batches and keys are functions of (seed, step), so a resumed run ends exactly as an unbroken one does.
    """
    state = State(params, extras, jax.jit(task.optimizer.init)(params), np.int32(0))
    plan = task.replan(np.random.default_rng((seed, 0, 1)), state) if task.replan else {}
    if saved := checkpoints.saved_steps(folder):
        checkpoints.describe(folder / str(saved[-1]))
        state, plan = jax.device_get(checkpoints.restore(folder / str(saved[-1]), (state, plan)))
        note(f"{folder.name}: resuming at step {saved[-1]} of {task.steps}")
    step = int(state.step)
    history = [entry for entry in read_history(folder) if entry["step"] <= step]
    write_text(folder / "metrics.jsonl", "".join(json.dumps(entry) + "\n" for entry in history))

    def draw(step: int) -> Batch:
        rng = np.random.default_rng((seed, step))
        batch = task.batch(rng, plan)
        return {**batch, "keys": rng.integers(2**32, size=(len(jax.tree.leaves(batch)[0]), 2), dtype=np.uint32)}

    def save() -> State:
        host = devices.to_host(state)
        checkpoints.save_step(folder, int(host.step), (host, plan))
        return host

    batch = draw(step)
    devices = Devices(len(batch["keys"]))
    update, state = devices.compile(update_function(task)), devices.replicate(state)
    last_saved, window = time.monotonic(), []
    with progress(folder.name, task.steps, step) as show, deferred_interrupt() as interrupted:
        while step < task.steps:
            state, metrics = update(state, devices.shard(batch))
            step += 1
            if task.replan and step % task.replan_every == 0 and step < task.steps:
                plan = task.replan(np.random.default_rng((seed, step, 1)), devices.to_host(state))
            batch = draw(step)  # While the device is busy.
            window.append(devices.to_host(metrics))
            if not window[-1].pop("finite"):
                raise TrainingError(
                    f"the loss or its gradient is not finite at step {step}; lower the learning rate. "
                    f"The last good state is in {folder / str(save().step)}"
                )
            if step % LOG_EVERY == 0 or step == task.steps:
                history.append(_log(folder, step, window))
                window = []
                show(step, f"loss {history[-1]['loss']:.3f}")
                if reason := task.diagnose(history):
                    raise TrainingError(f"stopped at step {step}: {reason}")
                if interrupted.is_set() or time.monotonic() - last_saved > checkpoint_seconds:
                    save()
                    last_saved = time.monotonic()
                if interrupted.is_set():
                    raise KeyboardInterrupt
    return jax.device_put(save())


def update_function(task: Task) -> Callable[..., tuple[State, Metrics]]:
    def update(state: State, batch: Batch, axis_name: str | None) -> tuple[State, Metrics]:
        differentiate = jax.value_and_grad(task.objective, has_aux=True)
        (loss, (extras, metrics)), gradients = differentiate(state.params, state.extras, batch, state.step, axis_name)
        gradients, metrics = average((gradients, {"loss": loss, **metrics}), axis_name)
        changes, optimizer = task.optimizer.update(gradients, state.optimizer, state.params)
        new = State(optax.apply_updates(state.params, changes), extras, optimizer, state.step + 1)
        finite = jnp.isfinite(metrics["loss"] + sum(jnp.sum(gradient) for gradient in jax.tree.leaves(gradients)))
        return jax.tree.map(lambda a, b: jnp.where(finite, a, b), new, state), {**metrics, "finite": finite}

    return update


def _log(folder: Path, step: int, window: list[Metrics]) -> Metrics:
    entry = {"step": step, **{name: float(np.mean([metrics[name] for metrics in window])) for name in window[0]}}
    with (folder / "metrics.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")
    return entry


def read_history(folder: Path) -> list[Metrics]:
    """The logged metrics, each the mean over the steps since the entry before."""
    path = folder / "metrics.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n") if path.exists() else []
    return [json.loads(line) for line in lines[:-1]]  # What follows the last line end was cut off.


def adamw(learning_rate: float, steps: int, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """AdamW with a short warm-up and a cosine decay. Biases and normalisation scales do not decay."""
    if learning_rate < 0 or steps < 1:
        raise FacejaxError("training needs at least one step, and a learning rate that is not negative")
    schedule = optax.warmup_cosine_decay_schedule(learning_rate / 10, learning_rate, steps // 20, steps)

    def decays(params: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, _: not str(path[-1].key).endswith(("bias", "biases", "scale")), params
        )

    return optax.adamw(schedule, b2=0.99, weight_decay=weight_decay, mask=decays)


def adamw_by_part(learning_rates: dict[str, float], steps: int) -> optax.GradientTransformation:
    """For parameters that are a dictionary of parts, each with its own rate."""
    return optax.partition(
        {part: adamw(rate, steps) for part, rate in learning_rates.items()}, {part: part for part in learning_rates}
    )
