"""Sharing a batch among devices: `jit` on one, `pmap` on several. No other file knows which."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from facejax.data.faceset import FaceSet
from facejax.errors import FacejaxError, TrainingError
from facejax.ops.compiling import jit_training

AXIS = "devices"


class Devices:
    """The devices that train on one batch.

    Args:
        batch_size: Of the whole batch. In one process, as many devices take part as divide it evenly.
        shared: In a distributed run, every device of every process takes part.
    """

    def __init__(self, batch_size: int, shared: bool = False) -> None:
        self._processes = jax.process_count() if shared else 1
        self._devices = _local_devices_for(batch_size) if self.alone else jax.devices()
        self.count = len(self._devices)
        if batch_size % self.count:
            raise FacejaxError(f"{self.count} devices cannot share a batch of {batch_size} evenly")
        process = jax.process_index() if shared else 0
        self.is_first = process == 0
        rows_per_process = batch_size // self._processes
        self._own_rows = slice(process * rows_per_process, (process + 1) * rows_per_process)
        self._local_count = self.count // self._processes

    @property
    def alone(self) -> bool:
        """Whether no other process takes part."""
        return self._processes == 1

    @property
    def description(self) -> str:
        """How many devices there are, and of what kind."""
        return f"{self.count} × {self._devices[0].device_kind}"

    def compile(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Compile `step(state, batch, axis_name)`, which may reuse the state's memory for its result."""
        if self.count == 1:
            return jit_training(donate_argnums=0)(partial(step, axis_name=None))
        return jax.pmap(partial(step, axis_name=AXIS), AXIS, devices=self._devices, donate_argnums=0)

    def replicate(self, tree: Any) -> Any:
        """A copy for each device. It is always a copy, since the step will overwrite it."""
        if self.count == 1:
            return jax.tree.map(lambda x: jax.device_put(np.array(x)), tree)
        copies = jax.tree.map(lambda x: np.stack([np.asarray(x)] * self._local_count), tree)
        return jax.pmap(lambda x: x, devices=self._devices)(copies)

    def shard(self, batch: Any) -> Any:
        """This process's rows, by device. Faces given as a `FaceSet` are read only now, and only those."""

        def own_share(x: np.ndarray | FaceSet) -> np.ndarray:
            rows = x.pixels(self._own_rows) if isinstance(x, FaceSet) else x[self._own_rows]
            return rows if self.count == 1 else rows.reshape(self._local_count, -1, *rows.shape[1:])

        return jax.tree.map(own_share, batch)

    def to_host(self, tree: Any) -> Any:
        """One device's copy of a replicated tree, as NumPy arrays."""
        if self.count == 1:
            return jax.tree.map(np.array, tree)
        return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data[0]), tree)

    def from_first(self, tree: Any) -> Any:
        """The first process's values, on every process."""
        return tree if self.alone else multihost_utils.broadcast_one_to_all(tree)

    def anywhere(self, flag: bool) -> bool:
        """Whether the flag is true on any process."""
        return flag if self.alone else bool(multihost_utils.process_allgather(np.bool_(flag)).any())

    @contextmanager
    def explaining_lost_processes(self) -> Iterator[None]:
        """Turn the error of an exchange with a process that has died into one line."""
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not self.alone and "gloo" in str(error).lower():
                raise TrainingError("another process has stopped; start them all again to resume") from error
            raise


def _local_devices_for(batch_size: int) -> list[Any]:
    local = jax.local_devices()
    most = max(count for count in range(1, len(local) + 1) if batch_size % count == 0)
    return local[:most]
