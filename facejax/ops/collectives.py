"""Operations across the devices of a `pmap`, which do nothing on one device (`axis_name=None`)."""

from typing import Any

from jax import lax


def gather(tree: Any, axis_name: str | None, axis: int = 0) -> Any:
    """Every device's rows, in order."""
    return lax.all_gather(tree, axis_name, axis=axis, tiled=True) if axis_name else tree


def average(tree: Any, axis_name: str | None) -> Any:
    """The mean over the devices."""
    return lax.pmean(tree, axis_name) if axis_name else tree
