"""Davis King's 29-layer face ResNet from dlib, with each affine layer folded into its convolution."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

_MEAN_RGB = (122.782, 117.001, 104.298)
_WIDTHS = (32,) * 3 + (64,) * 4 + (128,) * 3 + (256,) * 4
_HALVING = (3, 7, 10, 13)


class DlibResNet(nn.Module):
    """150 × 150 RGB faces to 128 numbers. It has no batch statistics, so `train` changes nothing."""

    def __call__(
        self, faces: Float[Array, "batch 150 150 3"], train: bool = False, axis_name: str | None = None
    ) -> Float[Array, "batch 128"]:
        return self.run(faces)[0]

    @nn.compact
    def run(self, faces: Array) -> tuple[Array, list[Array]]:
        """The embedding, and what each block adds to its input."""
        added = []
        x = (faces - jnp.array(_MEAN_RGB)) / 256
        x = nn.Conv(32, (7, 7), strides=2, padding="VALID", name="conv0")(x)
        x = nn.relu(nn.max_pool(x, (3, 3), strides=(2, 2)))
        for block, width in enumerate(_WIDTHS):
            halve = block in _HALVING
            y = nn.Conv(width, (3, 3), 2 if halve else 1, "VALID" if halve else "SAME", name=f"conv{2 * block + 1}")(x)
            y = nn.Conv(width, (3, 3), name=f"conv{2 * block + 2}")(nn.relu(y))
            added.append(y)
            x = nn.relu(_padded_sum(nn.avg_pool(x, (2, 2), strides=(2, 2)) if halve else x, y))
        return nn.Dense(128, use_bias=False, name="dense")(x.mean((1, 2))), added


class DlibLayers(DlibResNet):
    """The same network's last block at each of its five sizes.

    The embedding is trained to forget everything but identity. These keep hair, skin and expression too.
    """

    blocks: ClassVar[tuple[int, ...]] = (17 * 17 * 32, 8 * 8 * 64, 8 * 8 * 128, 4 * 4 * 256, 256)

    def __call__(self, faces: Array, train: bool = False, axis_name: str | None = None) -> Array:
        added = self.run(faces)[1]
        maps = [nn.avg_pool(added[block], (2, 2), (2, 2)) for block in (2, 6)] + [added[block] for block in (9, 12, 13)]
        return jnp.concatenate([x.reshape(len(faces), -1) for x in maps], 1)


def _padded_sum(a: Array, b: Array) -> Array:
    """Add as dlib does: the smaller operand is extended with zeros along every axis."""
    shape = [max(sizes) for sizes in zip(a.shape, b.shape, strict=True)]
    a, b = (jnp.pad(x, [(0, full - size) for full, size in zip(shape, x.shape, strict=True)]) for x in (a, b))
    return a + b
