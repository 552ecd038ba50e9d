"""Davis King's 29-layer face ResNet from dlib, with each affine layer folded into its convolution."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

_MEAN_RGB = (122.782, 117.001, 104.298)
_WIDTHS = (32,) * 3 + (64,) * 4 + (128,) * 3 + (256,) * 4
_HALVING = (3, 7, 10, 13)


class DlibResNet(nn.Module):
    """150 × 150 RGB faces to 128 numbers. It has no batch statistics, so `train` changes nothing."""

    @nn.compact
    def __call__(
        self, faces: Float[Array, "batch 150 150 3"], train: bool = False, axis_name: str | None = None
    ) -> Float[Array, "batch 128"]:
        x = (faces - jnp.array(_MEAN_RGB)) / 256
        x = nn.Conv(32, (7, 7), strides=2, padding="VALID", name="conv0")(x)
        x = nn.relu(nn.max_pool(x, (3, 3), strides=(2, 2)))
        for block, width in enumerate(_WIDTHS):
            halve = block in _HALVING
            y = nn.Conv(width, (3, 3), 2 if halve else 1, "VALID" if halve else "SAME", name=f"conv{2 * block + 1}")(x)
            y = nn.Conv(width, (3, 3), name=f"conv{2 * block + 2}")(nn.relu(y))
            x = nn.relu(_padded_sum(nn.avg_pool(x, (2, 2), strides=(2, 2)) if halve else x, y))
        return nn.Dense(128, use_bias=False, name="dense")(x.mean((1, 2)))


def _padded_sum(a: Array, b: Array) -> Array:
    """Add as dlib does: the smaller operand is extended with zeros along every axis."""
    shape = [max(sizes) for sizes in zip(a.shape, b.shape, strict=True)]
    a, b = (jnp.pad(x, [(0, full - size) for full, size in zip(shape, x.shape, strict=True)]) for x in (a, b))
    return a + b
