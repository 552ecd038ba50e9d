"""MobileFaceNet (Chen et al. 2018)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.models.blocks import Conv, PReLU, batch_norm, centred
from facejax.ops.channels_last import Maps

# The paper's table 1: the expansion, the channels, the number of bottlenecks, and the first one's stride.
_STAGES = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))


class Bottleneck(nn.Module):
    """MobileNetV2's inverted residual: widen, convolve each channel alone, and narrow without an activation."""

    expansion: int
    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        wide = self.expansion * x.shape[-1]
        y = PReLU()(batch_norm(Conv(wide, size=1)(x), train))
        y = PReLU()(batch_norm(Conv(wide, stride=self.stride, depthwise=True)(y), train))
        y = batch_norm(Conv(self.channels, size=1)(y), train)
        return x + y if y.shape == x.shape else y


class MobileFaceNet(nn.Module):
    """A MobileNetV2 that weights each place of its last map, where others average: a face's middle tells most.

    Attributes:
        features: The length of an embedding.
    """

    features: int = 128

    @nn.compact
    def __call__(self, faces: Maps, train: bool = False) -> Float[Array, "batch features"]:
        x = PReLU()(batch_norm(Conv(64, stride=2)(centred(faces)), train))
        x = PReLU()(batch_norm(Conv(64, depthwise=True)(x), train))
        for expansion, channels, count, stride in _STAGES:
            for number in range(count):
                x = Bottleneck(expansion, channels, stride if number == 0 else 1)(x, train)
        x = PReLU()(batch_norm(Conv(512, size=1)(x), train))
        places = self.param("places", nn.initializers.lecun_normal(), x.shape[1:])  # The global depthwise convolution.
        x = batch_norm(jnp.sum(x * places, (1, 2)), train)
        return batch_norm(nn.Dense(self.features, use_bias=False, name="dense")(x), train)
