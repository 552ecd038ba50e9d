"""`jax.jit`, with the options that suit this machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import jax

from facejax.ops.cpu import xla

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def jit_inference(**jit_arguments: Any) -> Decorator:
    """For a function that runs a pretrained network. JAX takes options only at the outermost `jit`."""
    return _jit_with(xla.INFERENCE_OPTIONS, jit_arguments)


def jit_training(**jit_arguments: Any) -> Decorator:
    """For a training step."""
    return _jit_with(xla.TRAINING_OPTIONS, jit_arguments)


@contextmanager
def portable_forms() -> Iterator[None]:
    """What is traced in here has plain convolutions and no loops, whatever the machine."""
    token = xla.portable.set(True)
    try:
        with jax.disable_jit():  # Or a function that was traced before would keep the CPU's forms.
            yield
    finally:
        xla.portable.reset(token)


def _jit_with(options: dict[str, str], jit_arguments: dict[str, Any]) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @cache  # On first use, since importing must not start a backend.
        def jitted() -> Callable[..., Any]:
            return jax.jit(function, compiler_options=xla.usable(options), **jit_arguments)

        return wraps(function)(lambda *arguments: jitted()(*arguments))

    return decorate
