"""The training loop."""

import math
import os
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from facejax.errors import FacejaxError, TrainingError
from facejax.interrupts import deferred_interrupt
from facejax.io import checkpoints
from facejax.process import refuse_if_forked
from facejax.progress import note, progress
from facejax.training.devices import Devices
from facejax.training.identity import check_same_task, identify_task
from facejax.training.log import Log
from facejax.training.update import Metrics, State, Task

LOG_EVERY = 10
_VALIDATIONS = 10
_STORED_NAMES = ("params", "extras", "optimizer", "step", "sound")  # Of `State`'s fields, in a checkpoint.


def train(
    task: Task,
    params: Any,
    extras: Any,
    folder: str | os.PathLike[str] | None,
    seed: int,
    checkpoint_seconds: float = 60,
) -> State:
    """Run a task, or go on from its checkpoint.

    Batches and keys are functions of (seed, step), so a resumed run ends exactly as an unbroken one does. Ctrl-C and
    SIGTERM write a checkpoint first.

    Args:
        task: The objective, the optimiser and the batches.
        params: The parameters to start from.
        extras: What changes without a gradient, such as batch statistics.
        folder: For checkpoints and the logs, or None to keep nothing. Only the first process uses it.
        seed: For the batches and their random keys.
        checkpoint_seconds: The time between checkpoints.

    Returns:
        The state after the last step.

    Raises:
        FacejaxError: The folder holds another task's checkpoint.
        TrainingError: The loss is not finite, or the task's `diagnose` gave a reason to stop.
    """
    refuse_if_forked()
    start = State(params, extras, jax.jit(task.optimizer.init)(params), np.int32(0))
    plan = task.plan(seed, 0, start)
    devices = Devices(len(task.draw(seed, 0, plan)["keys"]), task.shared)
    update = devices.compile(task.update)
    title = "Training" if folder is None else Path(folder).name
    folder = Path(folder).expanduser() if folder is not None and devices.is_first else None
    state = start
    recorded = None
    if folder and (saved := checkpoints.saved_steps(folder)):
        recorded = checkpoints.describe(folder / str(saved[-1])).get("task")
        stored, plan = jax.device_get(checkpoints.restore(folder / str(saved[-1]), (_as_stored(state), plan)))
        state = State(*(stored[name] for name in _STORED_NAMES))
    state, plan = devices.from_first((state, plan))
    step = int(state.step)
    with devices.explaining_lost_processes():
        identity = identify_task(task, seed, start, plan, devices, update)
    if folder and recorded:
        check_same_task(folder, recorded, identity)
    if step > task.steps:
        raise FacejaxError(f"{folder} holds another task, which has run for {step} steps; choose a new folder")
    log = Log(folder, step)
    if step:
        note(f"{title}: resuming at step {step} of {task.steps}")

    def save() -> State:
        host = devices.to_host(state)._replace(finite=np.True_)
        if folder:
            checkpoints.save_step(folder, int(host.step), (_as_stored(host), plan), {"task": identity})
        return host

    state = devices.replicate(state)
    validate_every = LOG_EVERY * math.ceil(task.steps / _VALIDATIONS / LOG_EVERY)
    window: list[Metrics] = []
    last_saved = time.monotonic()
    with (
        progress(title, task.steps, step) as show,
        deferred_interrupt() as interrupted,
        devices.explaining_lost_processes(),
    ):
        while step < task.steps:
            # Nothing here waits for the device between log entries, so batches are drawn while it works.
            state, metrics = update(state, devices.shard(task.draw(seed, step, plan)))
            window.append(metrics)
            step += 1
            if task.replan and step % task.replan_every == 0 and step < task.steps:
                plan = devices.from_first(task.plan(seed, step, devices.to_host(state)))
                identity = identify_task(task, seed, start, plan, devices, update)
            logging = step % LOG_EVERY == 0 or step == task.steps
            if logging:
                if not devices.to_host(state.finite):
                    good = int(save().step)
                    kept = f". The last good state is in {folder / str(good)}" if folder else ""
                    raise TrainingError(
                        f"the loss or its gradient is not finite at step {good + 1}; lower the learning rate{kept}"
                    )
                validating = devices.is_first and (step % validate_every == 0 or step == task.steps)
                validated = task.validate(devices.to_host(state)) if validating and task.validate else {}
                log.add(step, devices.to_host(window), validated)
                window = []
                show(step, f"loss {log.history[-1]['loss']:.3f}")
                if reason := task.diagnose(log.history):
                    raise TrainingError(f"stopped at step {step}: {reason}")
                if time.monotonic() - last_saved > checkpoint_seconds:
                    save()
                    last_saved = time.monotonic()
            # Several processes must stop at the same step, and ask each other only when they wait anyway.
            if (logging or devices.alone) and devices.anywhere(interrupted.is_set()):
                break
        final = save()
    if interrupted.is_set() or step < task.steps:
        raise KeyboardInterrupt
    return jax.device_put(final)


def _as_stored(state: State) -> dict[str, Any]:
    return dict(zip(_STORED_NAMES, state, strict=True))
