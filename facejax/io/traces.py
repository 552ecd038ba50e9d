"""Keeping traced programs between processes. JAX keeps compiled ones, but must trace a network to find its own."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import flax
import jax
from jax import export

from facejax.home import home
from facejax.io.atomic import staged

_CHECKSUM = hashlib.sha256().digest_size


def traced_once(function: Callable[..., Any], description: str, *arguments: Any) -> Any:
    """`function(*arguments)`, under `jit`. After `speed_up`, its trace is read from the cache if it is there.

    The function must run only facejax's own code, and `description` must say all that it closes over.
    """
    folder = home("compiled")
    if jax.config.values["jax_compilation_cache_dir"] != str(folder):
        return function(*arguments)
    arrays, structure = jax.tree.flatten(arguments)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays]
    setup = (_versions(), jax.default_backend(), jax.config.values["jax_enable_x64"])
    path = folder / f"trace-{hashlib.sha256(repr((description, structure, shapes, setup)).encode()).hexdigest()}-cache"
    if not (program := _read(path)):
        flat = jax.jit(lambda *arrays: function(*jax.tree.unflatten(structure, arrays)))
        program = bytes(export.export(flat)(*shapes).serialize())
        with suppress(OSError), staged(path) as draft:  # A full disk only costs the next process its time.
            draft.write_bytes(hashlib.sha256(program).digest() + program)
    return export.deserialize(bytearray(program)).call(*arrays)


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_CHECKSUM:]).digest() == content[:_CHECKSUM]:
            return content[_CHECKSUM:]
    return None


@cache
def _versions() -> tuple[object, ...]:
    """Of the code that a trace comes from. facejax's may be edited in place."""
    changed = [file.stat().st_mtime_ns for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return jax.__version__, flax.__version__, changed
