"""A small convolutional embedding network, for the triplet loss."""

import flax.linen as nn
from jaxtyping import Array, Float

from facejax.models.layers import Normalise, conv, conv_pool, dense, flatten
from facejax.ops.conv import Maps
from facejax.ops.distances import unit
from facejax.ops.patches import resize, standardise


class CompactNet(nn.Module):
    """Stages of convolution and pooling, each followed by residual blocks; then a convolution and a dense layer.

    Attributes:
        size: The height and width that a face is resized to.
        grey: Whether to ignore colour.
        widths: The channels of each stage.
        depths: The number of residual blocks after each stage.
        features: The length of an embedding.
        unit_length: Whether embeddings are scaled to length 1.
    """

    size: tuple[int, int] = (47, 39)
    grey: bool = False
    widths: tuple[int, ...] = (32, 64, 96)
    depths: tuple[int, ...] = (0, 0, 0)
    features: int = 128
    unit_length: bool = True

    @nn.compact
    def __call__(
        self, faces: Float[Array, "batch height width 3"], train: bool = False, axis_name: str | None = None
    ) -> Float[Array, "batch features"]:
        def normalise(x: Array) -> Array:
            return Normalise(train, axis_name)(x)

        def residual_block(x: Maps, name: str) -> Maps:
            y = conv(self, f"{name}a", x, width=len(x), side=3, same_size=True)
            y = nn.relu(normalise(y))
            y = conv(self, f"{name}b", y, width=len(x), side=3, same_size=True)
            return nn.relu(x + normalise(y))

        x = resize(standardise(faces, self.grey), self.size)
        for stage, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            x = conv_pool(self, f"conv{stage}", x, width, side=4 if stage == 0 else 3)
            x = nn.relu(normalise(x))
            for block in range(depth):
                x = residual_block(x, f"block{stage}_{block}")
        x = conv(self, "top", x, width=4 * len(x) // 3, side=2)
        x = nn.relu(normalise(x))
        embeddings = normalise(dense(self, "dense", flatten(x), self.features)).T
        return unit(embeddings) if self.unit_length else embeddings
