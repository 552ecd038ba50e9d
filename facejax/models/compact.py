"""A small convolutional embedding network, for the triplet loss."""

from dataclasses import field

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.models.layers import Normalise, kernel
from facejax.ops.conv import Maps, conv, conv_pool, padded
from facejax.ops.distances import unit
from facejax.ops.patches import cut, standardise


class CompactNet(nn.Module):
    """Stages of convolution and pooling, each followed by its `depths` residual blocks, then a dense layer."""

    size: tuple[int, int] = (47, 39)
    grey: bool = False
    widths: tuple[int, ...] = (32, 64, 96)
    depths: tuple[int, ...] = (0, 0, 0)
    features: int = 128
    unit_length: bool = field(default=True, metadata={"optional": True})

    @nn.compact
    def __call__(
        self, faces: Float[Array, "batch height width 3"], train: bool = False, axis_name: str | None = None
    ) -> Float[Array, "batch features"]:
        """The embeddings, scaled to length 1 if `unit_length`."""

        def normalise(x: Array) -> Array:
            return Normalise(train, axis_name)(x)

        def padded_conv(x: Maps, name: str) -> Maps:
            return normalise(conv(padded(x, 1), kernel(self, name, (), len(x), 3, len(x))))

        whole = jnp.array([0, 0, faces.shape[2], faces.shape[1]]) - 0.5
        x = standardise(faces, self.grey)
        x = x if x.shape[1:3] == self.size else cut(x, whole, self.size)
        for stage, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            x = nn.relu(normalise(conv_pool(x, kernel(self, f"conv{stage}", (), width, 3 if stage else 4, len(x)))))
            for block in range(depth):
                x = nn.relu(
                    x + padded_conv(nn.relu(padded_conv(x, f"block{stage}_{block}a")), f"block{stage}_{block}b")
                )
        x = nn.relu(normalise(conv(x, kernel(self, "top", (), 4 * len(x) // 3, 2, len(x))))).reshape(-1, len(faces))
        embeddings = normalise(kernel(self, "dense", (), self.features, 1, len(x))[:, 0, 0] @ x).T
        return unit(embeddings) if self.unit_length else embeddings
