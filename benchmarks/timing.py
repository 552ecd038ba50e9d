"""Timing two programs fairly on a machine whose speed drifts."""

import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax


def seconds(job: Callable[[], Any]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - started


def race(jobs: dict[str, Callable[[], Any]], rounds: int = 7, round_seconds: float = 0.3) -> dict[str, float]:
    """Each job's median time in seconds. They take turns, after a pause in which the other's threads go idle."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(0.1)
            turn = [seconds(job)]
            while sum(turn) < round_seconds:
                turn.append(seconds(job))
            times[name].append(statistics.median(turn))
    return {name: statistics.median(values) for name, values in times.items()}


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
