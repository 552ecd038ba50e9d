"""The layers that MobileFaceNet and IResNet are made of, on maps of batch × height × width × channel."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from facejax.ops.channels_last import Maps, convolve
from facejax.ops.conv import mixed


class Conv(nn.Module):
    """A convolution without a bias. With a stride of 1 it keeps the size."""

    channels: int
    size: int = 3
    stride: int = 1
    depthwise: bool = False  # Each channel has a kernel of its own, and sees no other channel.

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        groups = x.shape[-1] if self.depthwise else 1
        shape = (self.size, self.size, x.shape[-1] // groups, self.channels)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        padding = (self.size // 2, self.size // 2)
        return convolve(
            x, kernel.astype(x.dtype), strides=(self.stride, self.stride), padding=(padding, padding), groups=groups
        )


class PReLU(nn.Module):
    """ReLU with a learned slope below zero, for each channel (He et al. 2015)."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        # Named as a scale, so that it does not decay.
        slope = self.param("slope_scale", nn.initializers.constant(0.25), x.shape[-1:])
        return jnp.where(x < 0, slope.astype(x.dtype) * x, x)


def batch_norm(x: Array, train: bool, use_scale: bool = True) -> Array:
    """With the momentum that both papers' code has. The statistics are in float32, whatever `x` is."""
    return nn.BatchNorm(use_running_average=not train, momentum=0.9, use_scale=use_scale, dtype=x.dtype)(x)


def centred(faces: Maps) -> Maps:
    """Pixels from −1 to 1, in the precision that the maps will keep."""
    return mixed(faces / 127.5 - 1)
