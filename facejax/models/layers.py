"""Layers for maps laid out as (channel, height, width, batch), and for features laid out as (feature, batch).

Each takes the module that is to own its kernel, and that kernel's name.
"""

import flax.linen as nn
from jaxtyping import Array, Float

from facejax.ops import conv as ops
from facejax.ops.conv import Maps

Features = Float[Array, "features batch"]


def conv(module: nn.Module, name: str, x: Maps, width: int, side: int, same_size: bool = False) -> Maps:
    """A side × side convolution to `width` channels, without padding unless `same_size`."""
    return ops.conv(ops.padded(x, side // 2) if same_size else x, _kernel(module, name, width, side, len(x)))


def conv_pool(module: nn.Module, name: str, x: Maps, width: int, side: int) -> Maps:
    """A convolution without padding, then 2 × 2 max pooling.

    Pooling before the normalisation leaves a quarter as much to normalise, and it commutes with a bias and a ReLU.
    """
    return ops.conv_pool(x, _kernel(module, name, width, side, len(x)))


def local_conv(module: nn.Module, name: str, x: Maps, width: int, side: int, pooled: bool = False) -> Maps:
    """A convolution with its own kernel at each place or, if `pooled`, in each 2 × 2 region that is then pooled."""
    places = tuple((size - side + 1) // (2 if pooled else 1) for size in x.shape[1:3])
    return ops.local_conv(x, _kernel(module, name, width, side, len(x), places), pooled)


def dense(module: nn.Module, name: str, x: Features, features: int) -> Features:
    """A fully connected layer without a bias. Its weights are stored as a 1 × 1 kernel, like every other layer's."""
    weights = _kernel(module, name, features, 1, len(x)).reshape(features, len(x))
    return weights @ x


def flatten(x: Array) -> Features:
    """All of each face's maps as one column."""
    return x.reshape(-1, x.shape[-1])


def _kernel(module: nn.Module, name: str, outputs: int, side: int, inputs: int, places: tuple[int, ...] = ()) -> Array:
    he_deviation = (2 / (side * side * inputs)) ** 0.5
    return module.param(name, nn.initializers.normal(he_deviation), (*places, outputs, side, side, inputs))


class Normalise(nn.Module):
    """Batch normalisation over all but the first axis, and over all devices; or, switched off, a plain bias."""

    train: bool
    axis_name: str | None
    enabled: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        rows = ops.reshape(x, len(x), -1)
        if self.enabled:
            axis_name = None if self.is_initializing() else self.axis_name
            rows = nn.BatchNorm(not self.train, axis=0, momentum=0.9, axis_name=axis_name)(rows)
        else:
            rows += self.param("bias", nn.initializers.zeros, (len(x), 1))
        return ops.reshape(rows, *x.shape)
