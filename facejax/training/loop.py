"""The training loop."""

import json
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from facejax.errors import TrainingError
from facejax.interrupts import deferred_interrupt
from facejax.io import checkpoints
from facejax.io.atomic import write_text
from facejax.progress import note, progress
from facejax.training.devices import Devices
from facejax.training.update import Metrics, State, Task

LOG_EVERY = 10


def train(task: Task, params: Any, extras: Any, folder: Path, seed: int, checkpoint_seconds: float = 60) -> State:
    """Run the task, or go on from its checkpoint in `folder`, and write `metrics.jsonl` there on the way.

    Batches and keys are functions of (seed, step), so a resumed run ends exactly as an unbroken one does. Of several
    processes, only the first reads or writes `folder`.
    """
    state = State(params, extras, jax.jit(task.optimizer.init)(params), np.int32(0))
    plan = task.replan(np.random.default_rng((seed, 0, 1)), state) if task.replan else {}
    devices = Devices(len(task.draw(seed, 0, plan)["keys"]), task.shared)
    if devices.leads and (saved := checkpoints.saved_steps(folder)):
        checkpoints.describe(folder / str(saved[-1]))
        state, plan = jax.device_get(checkpoints.restore(folder / str(saved[-1]), (state, plan)))
        note(f"{folder.name}: resuming at step {saved[-1]} of {task.steps}")
    state, plan = devices.from_leader((state, plan))
    step = int(state.step)
    history = [entry for entry in read_history(folder) if entry["step"] <= step] if devices.leads else []
    if devices.leads:
        write_text(folder / "metrics.jsonl", "".join(json.dumps(entry) + "\n" for entry in history))

    def save() -> State:
        host = devices.to_host(state)._replace(sound=np.True_)
        if devices.leads:
            checkpoints.save_step(folder, int(host.step), (host, plan))
        return host

    update, state = devices.compile(task.update), devices.replicate(state)
    last_saved, window = time.monotonic(), []
    with progress(folder.name, task.steps, step) as show, deferred_interrupt() as interrupted, devices.together():
        while step < task.steps:
            # Nothing here waits for the device between log entries, so batches are drawn while it works.
            state, metrics = update(state, devices.shard(task.draw(seed, step, plan)))
            window.append(metrics)
            step += 1
            if task.replan and step % task.replan_every == 0 and step < task.steps:
                plan = devices.from_leader(task.replan(np.random.default_rng((seed, step, 1)), devices.to_host(state)))
            if step % LOG_EVERY and step < task.steps:
                continue
            if not devices.to_host(state.sound):
                good = int(save().step)
                raise TrainingError(
                    f"the loss or its gradient is not finite at step {good + 1}; lower the learning rate. "
                    f"The last good state is in {folder / str(good)}"
                )
            history.append(_entry(step, devices.to_host(window)))
            window = []
            if devices.leads:
                with (folder / "metrics.jsonl").open("a", encoding="utf-8") as file:
                    file.write(json.dumps(history[-1]) + "\n")
            show(step, f"loss {history[-1]['loss']:.3f}")
            if reason := task.diagnose(history):
                raise TrainingError(f"stopped at step {step}: {reason}")
            if interrupted.is_set() or time.monotonic() - last_saved > checkpoint_seconds:
                save()
                last_saved = time.monotonic()
            if interrupted.is_set():
                raise KeyboardInterrupt
    return jax.device_put(save())


def _entry(step: int, window: list[Metrics]) -> Metrics:
    return {"step": step, **{name: float(np.mean([metrics[name] for metrics in window])) for name in window[0]}}


def read_history(folder: Path) -> list[Metrics]:
    """The logged metrics, each the mean over the steps since the entry before."""
    path = folder / "metrics.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n") if path.exists() else []
    return [json.loads(line) for line in lines[:-1]]  # What follows the last line end was cut off.
