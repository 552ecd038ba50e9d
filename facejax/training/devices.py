"""jit on one device, pmap on several, whether in one process or many. No other file knows which."""

import ipaddress
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils

from facejax.data.faceset import FaceSet
from facejax.detection.photo import digest
from facejax.errors import FacejaxError, TrainingError
from facejax.ops.lowering import compiler_options, jit_with_options

AXIS = "devices"
_PATIENCE = 24 * 3600  # Seconds. The others wait while the first process evaluates and writes the report.


class Devices:
    """As many local devices as divide the batch evenly or, if `shared`, every device of every process."""

    def __init__(self, batch_size: int, shared: bool = False) -> None:
        self._processes = jax.process_count() if shared else 1
        if self._processes > 1:
            self._devices = jax.devices()
            if batch_size % len(self._devices):
                raise FacejaxError(f"{len(self._devices)} devices cannot share a batch of {batch_size} evenly")
        else:
            local = jax.local_devices()
            self._devices = local[: max(n for n in range(1, len(local) + 1) if batch_size % n == 0)]
        self.count, self._local = len(self._devices), len(self._devices) // self._processes
        rank, rows = jax.process_index() if shared else 0, batch_size // self._processes
        self._share, self.is_first = slice(rank * rows, (rank + 1) * rows), rank == 0

    def compile(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Compile `step(state, batch, axis_name)`, donating the state."""
        if self.count == 1:
            return jit_with_options(compiler_options(), donate_argnums=0)(partial(step, axis_name=None))
        return jax.pmap(partial(step, axis_name=AXIS), AXIS, devices=self._devices, donate_argnums=0)

    def replicate(self, tree: Any) -> Any:
        """A copy for each device; always a copy, since the step donates it."""
        if self.count == 1:
            return jax.tree.map(lambda x: jax.device_put(np.array(x)), tree)
        copies = jax.tree.map(lambda x: np.stack([np.asarray(x)] * self._local), tree)
        return jax.pmap(lambda x: x, devices=self._devices)(copies)

    def shard(self, batch: Any) -> Any:
        """This process's rows, by device. Faces given as a `FaceSet` are read only now, and only those."""

        def share(x: np.ndarray | FaceSet) -> np.ndarray:
            x = x.pixels(self._share) if isinstance(x, FaceSet) else x[self._share]
            return x if self.count == 1 else x.reshape(self._local, -1, *x.shape[1:])

        return jax.tree.map(share, batch)

    def to_host(self, tree: Any) -> Any:
        """One device's copy of a replicated tree, as NumPy arrays."""
        return jax.tree.map(lambda x: np.array(x if self.count == 1 else x.addressable_shards[0].data[0]), tree)

    def from_first(self, tree: Any) -> Any:
        """The first process's values, on every process."""
        return multihost_utils.broadcast_one_to_all(tree) if self._processes > 1 else tree

    def anywhere(self, flag: bool) -> bool:
        """Whether the flag is true on any process."""
        return bool(multihost_utils.process_allgather(np.bool_(flag)).any()) if self._processes > 1 else flag

    @property
    def description(self) -> str:
        """How many devices there are, and of what kind."""
        return f"{self.count} × {self._devices[0].device_kind}"

    @property
    def alone(self) -> bool:
        """Whether no other process takes part."""
        return self._processes == 1

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if self._processes > 1 and "gloo" in str(error).lower():
                raise TrainingError("another process has stopped; start them all again to resume") from error
            raise


def join(coordinator: str, processes: int | None, process: int | None) -> None:
    """Become one of several processes. Under Slurm or Open MPI, JAX finds their number and this one's by itself."""
    if not coordinator.rpartition(":")[2].isdecimal():
        raise FacejaxError(f"the coordinator is the first process's HOST:PORT, not {coordinator!r}")
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow a scheduler's SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            coordinator_bind_address=listening_address(coordinator),
            shutdown_timeout_seconds=_PATIENCE,
        )
    except ValueError as error:
        raise FacejaxError(f"give --processes, and --process from 0: {error}") from None


def listening_address(coordinator: str) -> str:
    """Where the first process listens: at the address given and, unlike JAX's default, nowhere else.

    Debian maps a machine's own name to loopback, where no other machine could reach it. Such a name stands for all of
    the machine's addresses.
    """
    host, _, port = coordinator.rpartition(":")
    try:
        addresses = {info[4][0] for info in socket.getaddrinfo(host.strip("[]"), None)}
    except OSError as error:
        raise FacejaxError(f"the coordinator {host}: {error.strerror}") from None
    loopback_was_meant = host.strip("[]") in addresses or host.lower().startswith("localhost")
    if not loopback_was_meant and all(ipaddress.ip_address(address).is_loopback for address in addresses):
        return f"[::]:{port}"
    return coordinator


def is_first_process() -> bool:
    """Whether this is the only process or the first, which keeps the checkpoints and makes the results."""
    return jax.process_index() == 0


def from_first_process(number: int) -> int:
    """The first process's number, on every process."""
    return int(multihost_utils.broadcast_one_to_all(np.int32(number))) if jax.process_count() > 1 else number


def check_same(value: Any, what: str) -> None:
    """Refuse to go on unless every process has this value."""
    if jax.process_count() > 1:
        digests = multihost_utils.process_allgather(np.frombuffer(digest(repr(value).encode()), np.uint8))
        if (digests != digests[0]).any():
            raise FacejaxError(f"the processes differ in their {what}")


def wait_for_others() -> None:
    """Wait until every process has finished."""
    jax.distributed.shutdown()


def exit_process(status: int) -> NoReturn:
    """End this process. After a failure it does not wait for the others, which may be waiting for it."""
    if status and jax.distributed.is_initialized():
        os._exit(status)
    sys.exit(status)
