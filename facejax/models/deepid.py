"""DeepID's patch networks (Sun, Wang and Tang, CVPR 2014)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.models.layers import Normalise, kernel
from facejax.ops.conv import Maps, conv_pool, local_conv, map_networks
from facejax.ops.distances import unit
from facejax.ops.patches import Box, cut, standardise


class PatchNetwork(nn.Module):
    """Two shared convolutions, one shared within 2 × 2 regions, one unshared, and a dense layer on the last two.

    With `batch_norm=False` it is the paper's network. Otherwise each layer is normalised and the last has no ReLU.
    """

    widths: tuple[int, ...] = (20, 40, 60, 80)
    features: int = 160
    skip: bool = True
    batch_norm: bool = True

    @nn.compact
    def __call__(self, x: Maps, train: bool = False, axis_name: str | None = None) -> Float[Array, "batch features"]:
        def normalise(x: Array) -> Array:
            return Normalise(train, axis_name, self.batch_norm)(x)

        # Pooling first leaves a quarter as much to normalise, and commutes with a bias and ReLU.
        x = nn.relu(normalise(conv_pool(x, kernel(self, "conv1", (), self.widths[0], 4, len(x)))))
        x = nn.relu(normalise(conv_pool(x, kernel(self, "conv2", (), self.widths[1], 3, len(x)))))
        regions = ((x.shape[1] - 2) // 2, (x.shape[2] - 2) // 2)
        pool3 = nn.relu(normalise(local_conv(x, kernel(self, "conv3", regions, self.widths[2], 3, len(x)), pool=True)))
        conv4 = local_conv(
            pool3, kernel(self, "conv4", (regions[0] - 1, regions[1] - 1), self.widths[3], 2, len(pool3))
        )
        batch = x.shape[-1]
        x = nn.relu(normalise(conv4.reshape(-1, batch)))
        if self.skip:
            x = jnp.concatenate([pool3.reshape(-1, batch), x])
        x = normalise(kernel(self, "dense", (), self.features, 1, len(x))[:, 0, 0] @ x)
        return (x if self.batch_norm else nn.relu(x)).T


class DeepID(nn.Module):
    """One `PatchNetwork` for each box. Their variables are stacked, so that all of them are one compiled loop."""

    boxes: tuple[Box, ...]
    patch_size: tuple[int, int] = (31, 31)
    grey: bool = False
    widths: tuple[int, ...] = (20, 40, 60, 80)
    features: int = 160
    skip: bool = True
    batch_norm: bool = True

    @nn.nowrap
    def patch_network(self) -> PatchNetwork:
        return PatchNetwork(self.widths, self.features, self.skip, self.batch_norm, parent=None)

    @nn.compact
    def __call__(
        self, faces: Float[Array, "batch height width 3"], train: bool = False, axis_name: str | None = None
    ) -> Float[Array, "batch patches*features"]:
        """Each patch's unit-length DeepID, side by side. Batch statistics stay as `facejax.training` left them."""
        network, x, boxes = self.patch_network(), standardise(faces, self.grey), jnp.array(self.boxes)
        if self.is_initializing():
            patch = cut(x, boxes[0], self.patch_size)
            keys = jax.random.split(self.make_rng("params"), len(boxes))
            for collection, tree in jax.vmap(lambda key: network.init(key, patch))(keys).items():
                self.put_variable(collection, "patches", tree)

        @jax.checkpoint  # When fine-tuning, recomputing is cheaper than keeping every network's activations.
        def describe(one: tuple[Any, Array]) -> Any:
            return network.apply(one[0], cut(x, one[1], self.patch_size))

        stacked = {collection: tree["patches"] for collection, tree in self.variables.items()}
        return unit(map_networks(describe, (stacked, boxes))).transpose(1, 0, 2).reshape(len(faces), -1)
