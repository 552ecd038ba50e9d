"""A run that spans several processes, through `jax.distributed`. In a single process these do nothing."""

import ipaddress
import os
import socket
import sys
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils

from facejax.detection.photo import digest
from facejax.errors import FacejaxError

_PATIENCE = 24 * 3600  # Seconds. The others wait while the first process evaluates and writes the report.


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
