"""Settings of the whole process, which entry points make. A library should not make them for its callers."""

import ctypes
import gc
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

from facejax.errors import FacejaxError
from facejax.home import cache_folder

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8
_jax_process: int | None = None  # The process in which facejax first used JAX.


def speed_up() -> None:
    """Keep compiled programs between processes, and freed memory between steps. Call it before other work."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or one process takes most of a GPU for itself.
    _reuse_memory()
    _cache_compilations()


@contextmanager
def importing() -> Iterator[None]:
    """What is made in here is never searched for cycles, which would add half to the time of importing JAX."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def refuse_if_forked() -> None:
    """Call before using JAX. A fork has none of its parent's threads, so there JAX would wait for them for ever."""
    global _jax_process
    _jax_process = _jax_process or os.getpid()
    if _jax_process != os.getpid():
        raise FacejaxError(
            "JAX cannot run in a process that was forked after it had started. Use "
            'multiprocessing.get_context("spawn"), or threads; or give facejax all the photographs at once, since it '
            "uses every core"
        )


def free_memory() -> int:
    """The bytes that this process could still get, within the limits that Docker, Slurm or `ulimit -v` set."""
    import psutil

    process = psutil.Process()
    limits = [psutil.virtual_memory().available + process.memory_info().rss]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controller, group = line.split(":", 2)
            folder = Path("/sys/fs/cgroup", controller, group.lstrip("/"))
            for place, name in product([folder, *folder.parents], ["memory.max", "memory.limit_in_bytes"]):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    limits.append(int((place / name).read_text(encoding="utf-8")))
    if hasattr(process, "rlimit") and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(address_space)
    return min(limits) - process.memory_info().rss


def _reuse_memory() -> None:
    """XLA asks for its scratch space anew at each step. glibc would map fresh pages, whose faults cost up to half."""
    if platform.libc_ver()[0] == "glibc":
        # Only the first arena can hold blocks over 64 MB.
        for option, value in {_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}.items():
            ctypes.CDLL(None).mallopt(option, value)


def release_memory() -> None:
    """Hand back what `speed_up` keeps, before work that needs blocks of other sizes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _cache_compilations() -> None:
    import jax

    if not (folder := cache_folder("compiled")):
        return
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show_others = warnings.showwarning
    if show_others.__module__ == __name__:  # From an earlier call.
        return

    def show(message: Warning | str, *arguments: Any, **options: Any) -> None:
        """A kill or a full disk can cut a program short. JAX would compile it anew for ever, and only warn."""
        if damaged := re.match(r"Error \w+ persistent compilation cache entry for '(\w+)'", str(message)):
            for program in folder.glob(f"{damaged[1]}-*"):
                program.unlink(missing_ok=True)
        else:
            show_others(message, *arguments, **options)

    warnings.showwarning = show
