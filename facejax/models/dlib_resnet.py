"""Davis King's 29-layer face ResNet from dlib, with each affine layer folded into its convolution."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

_MEAN_RGB = (122.782, 117.001, 104.298)
_WIDTHS = (32,) * 3 + (64,) * 4 + (128,) * 3 + (256,) * 4
_HALVING = (3, 7, 10, 13)
_LAYOUTS = ("NHWC", "HWIO", "NHWC")


class DlibResNet(nn.Module):
    """150 × 150 RGB faces to 128 numbers."""

    def __call__(self, faces: Float[Array, "batch 150 150 3"]) -> Float[Array, "batch 128"]:
        return self.run(faces)[0]

    @nn.compact
    def run(self, faces: Array) -> tuple[Array, list[Array]]:
        """The embedding, and what each block adds to its input."""

        def conv(x: Array, number: int, width: int, halve: bool = False) -> Array:
            def new() -> dict[str, Array]:
                shape = (*((3, 3) if number else (7, 7)), x.shape[-1], width)
                return {"kernel": nn.initializers.lecun_normal()(self.make_rng(), shape), "bias": jnp.zeros(width)}

            # `nn.Conv` traces its initialisers at every use, which would add a tenth to the time of `facejax verify`.
            layer = self.variable("params", f"conv{number}", new).value
            stride, padding = ((2, 2), "VALID") if halve else ((1, 1), "SAME")
            kernel = layer["kernel"].astype(x.dtype)
            return lax.conv_general_dilated(x, kernel, stride, padding, dimension_numbers=_LAYOUTS) + layer["bias"]

        added = []
        x = conv((faces - jnp.array(_MEAN_RGB)) / 256, 0, 32, halve=True)
        x = nn.relu(nn.max_pool(x, (3, 3), strides=(2, 2)))
        for block, width in enumerate(_WIDTHS):
            halve = block in _HALVING
            y = conv(nn.relu(conv(x, 2 * block + 1, width, halve)), 2 * block + 2, width)
            added.append(y)
            x = nn.relu(_padded_sum(nn.avg_pool(x, (2, 2), strides=(2, 2)) if halve else x, y))
        return nn.Dense(128, use_bias=False, name="dense")(x.mean((1, 2))), added


class DlibLayers(DlibResNet):
    """The same network's last block at each of its five sizes.

    The embedding is trained to forget everything but identity. These keep hair, skin and expression too.
    """

    blocks: ClassVar[tuple[int, ...]] = (17 * 17 * 32, 8 * 8 * 64, 8 * 8 * 128, 4 * 4 * 256, 256)

    def __call__(self, faces: Array) -> Array:
        added = self.run(faces)[1]
        maps = [nn.avg_pool(added[block], (2, 2), (2, 2)) for block in (2, 6)] + [added[block] for block in (9, 12, 13)]
        return jnp.concatenate([x.reshape(len(faces), -1) for x in maps], 1)


def _padded_sum(a: Array, b: Array) -> Array:
    """Add as dlib does: the smaller operand is extended with zeros along every axis."""
    shape = tuple(map(max, a.shape, b.shape, strict=True))
    a, b = (jnp.pad(x, [(0, full - size) for full, size in zip(shape, x.shape, strict=True)]) for x in (a, b))
    return a + b
