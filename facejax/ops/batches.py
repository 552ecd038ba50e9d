"""Running a network on a batch that is too large for a processor's cache."""

from collections.abc import Callable

import jax
from jaxtyping import Array

from facejax.ops.cpu.xla import on_cpu

_FITS_CACHE = 4
_PIECE = 2


def map_examples(function: Callable[[Array], Array], examples: Array) -> Array:
    """`jax.vmap(function)(examples)`.

    A CPU takes a few at a time, and computes them again for a gradient. That is twice as fast as keeping every map.
    """
    if on_cpu() and len(examples) > _FITS_CACHE:
        return jax.lax.map(jax.checkpoint(function), examples, batch_size=_PIECE)
    return jax.vmap(function)(examples)
