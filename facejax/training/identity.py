"""Telling whether a checkpoint belongs to a task.

A task is made of functions, which cannot be compared. So a checkpoint records what they did in one trial step.
"""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from facejax.errors import FacejaxError
from facejax.training.devices import Devices
from facejax.training.update import State, Task

_ROUNDING = 1e-3
_DEPENDS_ON_SETUP = ("loss", "optimiser")  # On other devices, mixed precision and dropout change these.


def identify_task(
    task: Task, seed: int, start: State, plan: Any, devices: Devices, update: Callable[..., Any]
) -> dict[str, Any]:
    """Plain values that differ between tasks: their settings, and sizes from a step of the compiled `update`."""
    batch = task.draw(seed, 0, plan)
    # The step counts as the last, so that a loss is tried with all its terms at their full weight.
    trial = devices.replicate(start._replace(step=np.int32(task.steps - 1)))
    after, metrics = devices.to_host(update(trial, devices.shard(batch)))
    change = jax.tree.map(np.subtract, after.params, jax.device_get(start.params))
    return {
        "seed": seed,
        "steps": task.steps,
        "settings": task.settings,
        "start": _sizes(start.params),
        "data": _sizes({name: x.pixels() if hasattr(x, "pixels") else x for name, x in batch.items()}),
        "loss": [float(np.nan_to_num(metrics["loss"]))],
        "optimiser": [float(np.hypot.reduce(_sizes(change)))],
        "setup": f"facejax {metadata.version('facejax')}, JAX {jax.__version__}, {devices.description}",
    }


def check_same_task(folder: Path, recorded: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse a checkpoint whose task was another. Those of format 1 record none."""
    comparable = [name for name in recorded if name != "setup" and name in now]
    if recorded.get("setup") != now["setup"]:
        comparable = [name for name in comparable if name not in _DEPENDS_ON_SETUP]
    if differing := [name for name in comparable if not _alike(recorded[name], now[name])]:
        raise FacejaxError(
            f"{folder} holds another task, which differs in: {', '.join(differing)}; choose a new folder"
        )


def _sizes(tree: Any) -> list[float]:
    return [float(np.linalg.norm(np.asarray(leaf, np.float64).ravel())) for leaf in jax.tree.leaves(tree)]


def _alike(old: Any, new: Any) -> bool:
    if isinstance(old, list):
        return len(old) == len(new) and np.allclose(old, new, rtol=_ROUNDING, atol=0)
    return old == new
