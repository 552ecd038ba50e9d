"""One operator of a graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

MOST_VALUES = 1 << 28  # In one array that a graph makes without JAX.


class Node(NamedTuple):
    """An operator, with the names of the values that it takes and gives. An empty name leaves an option out."""

    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Any]
    opset: int  # The version of ONNX that says what it means.

    def get(self, attribute: str, default: Any = None) -> Any:
        """An attribute's value."""
        return self.attributes.get(attribute, default)

    def integers(self, attribute: str, given: Any) -> tuple[int, ...] | None:
        """A list that older versions of ONNX have as an attribute, and newer ones as the input `given`."""
        value = self.get(attribute, given)
        return None if value is None else integers(value)


Operator = Callable[..., Any]  # From a `Node` and its inputs' values to one array, or a list of them.


def integers(value: Any) -> tuple[int, ...]:
    """A shape or a list of axes, which must not depend on the pixels."""
    if not is_static(value):
        raise ValueError("a shape depends on the image's pixels")
    return tuple(int(number) for number in np.ravel(value))


def is_static(value: Any) -> bool:
    """Whether it is known while tracing."""
    return value is None or isinstance(value, np.ndarray | np.generic | int | float | list | tuple)


def library(*values: Any) -> Any:
    """NumPy if all the values are static, so that arithmetic on shapes stays known while tracing; else JAX."""
    return np if all(map(is_static, values)) else jnp


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """The shape of an array that is about to be made, unless it is absurd."""
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(f"an array of {tuple(shape)} is too large")
    return tuple(shape)


def to_channels_last(x: Any) -> Any:
    """From ONNX's layout to Flax's. XLA cancels this against the `to_channels_first` of the operator before."""
    return library(x).moveaxis(x, 1, -1)


def to_channels_first(x: Any) -> Any:
    """From Flax's layout to ONNX's."""
    return library(x).moveaxis(x, -1, 1)
