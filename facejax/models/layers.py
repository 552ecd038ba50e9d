"""Layers shared by the networks that train here. Maps are (channel, height, width, batch)."""

import flax.linen as nn
from jaxtyping import Array

from facejax.ops.lowering import reshaped


def kernel(module: nn.Module, name: str, places: tuple[int, ...], outputs: int, side: int, inputs: int) -> Array:
    """A He-initialised kernel, one for each of `places` if the layer does not share its weights."""
    deviation = (2 / (side * side * inputs)) ** 0.5
    return module.param(name, nn.initializers.normal(deviation), (*places, outputs, side, side, inputs))


class Normalise(nn.Module):
    """Batch normalisation over all but the first axis, and over all devices; or, switched off, a plain bias."""

    train: bool
    axis_name: str | None
    enabled: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        rows = reshaped(x, len(x), -1)
        if self.enabled:
            axis_name = None if self.is_initializing() else self.axis_name
            rows = nn.BatchNorm(not self.train, axis=0, momentum=0.9, axis_name=axis_name)(rows)
        else:
            rows += self.param("bias", nn.initializers.zeros, (len(x), 1))
        return reshaped(rows, *x.shape)
