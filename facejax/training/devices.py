"""jit on one device, pmap on several. No other file knows which."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


class Devices:
    """As many local devices as divide the batch evenly."""

    def __init__(self, batch_size: int) -> None:
        available = jax.local_devices()
        self._devices = available[: max(n for n in range(1, len(available) + 1) if batch_size % n == 0)]
        self.count = len(self._devices)

    def compile(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Compile `step(state, batch, axis_name)`, donating the state."""
        if self.count == 1:
            return jax.jit(partial(step, axis_name=None), donate_argnums=0)
        return jax.pmap(partial(step, axis_name=AXIS), AXIS, devices=self._devices, donate_argnums=0)

    def replicate(self, tree: Any) -> Any:
        """A copy on each device; always a copy, since the step donates it."""
        if self.count == 1:
            return jax.tree.map(lambda x: jax.device_put(np.array(x)), tree)
        sharding = NamedSharding(Mesh(np.array(self._devices), (AXIS,)), PartitionSpec(AXIS))
        return jax.tree.map(lambda x: jax.device_put(np.stack([np.asarray(x)] * self.count), sharding), tree)

    def shard(self, batch: Any) -> Any:
        return batch if self.count == 1 else jax.tree.map(lambda x: x.reshape(self.count, -1, *x.shape[1:]), batch)

    def to_host(self, tree: Any) -> Any:
        """One device's copy of a replicated tree, as NumPy arrays."""
        return jax.tree.map(lambda x: np.array(x if self.count == 1 else x.addressable_shards[0].data[0]), tree)
