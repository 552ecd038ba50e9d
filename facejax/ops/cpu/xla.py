"""Steering XLA's CPU compiler: its options, and barriers against the fusions that it makes slow."""

from contextvars import ContextVar
from functools import cache
from pathlib import Path

import jax
from jax import lax
from jaxtyping import Array

# XLA's default library for `lax.conv` takes a second to set up, and then runs at half the speed of the older one.
INFERENCE_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}
# XLA otherwise drops the barriers below before it fuses loops, and a training step takes a fifth longer.
TRAINING_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}
portable = ContextVar("portable", default=False)  # Set while tracing for another runtime.


def on_cpu() -> bool:
    """The one place that chooses between the CPU's forms and an accelerator's."""
    return jax.default_backend() == "cpu" and not portable.get()


def has_bfloat16() -> bool:
    """Whether products are faster in bfloat16. A processor that must convert it takes half as long again."""
    flags = Path("/proc/cpuinfo")
    return not on_cpu() or (flags.exists() and b"bf16" in flags.read_bytes())


def usable(options: dict[str, str]) -> dict[str, str]:
    """Those of the options that the installed JAX has. A later one may drop any, and none is needed for a result."""
    return {name: value for name, value in options.items() if on_cpu() and _is_known(name, value)}


@cache
def _is_known(name: str, value: str) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError, ValueError:
        return False
    return True


def materialised[T](tree: T) -> T:
    """The same arrays, written to memory once and not computed anew inside each loop that uses them."""
    return lax.optimization_barrier(tree) if on_cpu() else tree


def reshaped(x: Array, *shape: int) -> Array:
    """`x.reshape`, kept out of the loops on either side, since XLA cannot vectorise a loop that holds one."""
    return materialised(materialised(x).reshape(shape))


def transposed(x: Array) -> Array:
    """`x.T`, kept out of the product that follows, which would otherwise miss the fast kernel."""
    return materialised(x.T.ravel()).reshape(x.shape[::-1])


@jax.custom_vjp
def product(weights: Array, columns: Array) -> Array:
    """`weights @ columns`, with a gradient whose products both use the fast kernel."""
    return weights @ columns


def _product_forward(weights: Array, columns: Array) -> tuple[Array, tuple[Array, Array]]:
    return weights @ columns, (weights, columns)


def _product_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    weights, columns = saved
    # The kernel first repacks whichever side is transposed, so that should be the one with fewer rows.
    of_weights = gradient @ columns.T if len(columns) < len(gradient) else materialised(columns @ gradient.T).T
    return of_weights, materialised(weights.T) @ gradient


product.defvjp(_product_forward, _product_backward)
