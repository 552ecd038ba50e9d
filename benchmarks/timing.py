"""Timing two programs fairly on a machine whose speed drifts, and printing the result."""

import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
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


def compare(job: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], **options: Any) -> None:
    """Warm every side up, race them, and report ours against the fastest peer."""
    first = seconds(ours)
    for peer in peers.values():
        peer()
    times = race({"facejax": ours, **peers}, **options)
    mine, fastest = times.pop("facejax"), min(times, key=times.__getitem__)
    report(job, mine, fastest, times[fastest], max(0, first - mine))


def report(job: str, ours: float, peer: str, theirs: float, compiling: float) -> None:
    """A row of the table. Peak memory is that of the benchmark's process so far, with both sides in it."""
    cells = (job, _duration(ours), f"{peer}: {_duration(theirs)}", f"{theirs / ours:.1f}×", f"{compiling:.1f} s")
    print("|", " | ".join(cells), f"| {peak_gigabytes():.1f} GB |", flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def peak_gigabytes() -> float:
    return max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) / 1e6


def output_of(command: Sequence[Any]) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
