"""Settings of the whole process, which entry points make. A library should not make them for its callers."""

import ctypes
import gc
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facejax.home import home

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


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

    folder = home("compiled")
    folder.chmod(0o700)  # Whoever can write here can run code as this user.
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show_others = warnings.showwarning

    def show(message: Warning | str, *arguments: Any, **options: Any) -> None:
        """A kill or a full disk can cut a program short. JAX would compile it anew for ever, and only warn."""
        if damaged := re.match(r"Error \w+ persistent compilation cache entry for '(\w+)'", str(message)):
            for program in folder.glob(f"{damaged[1]}-*"):
                program.unlink(missing_ok=True)
        else:
            show_others(message, *arguments, **options)

    warnings.showwarning = show
