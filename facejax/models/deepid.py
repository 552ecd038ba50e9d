"""DeepID's patch networks (Sun, Wang and Tang, CVPR 2014)."""

from dataclasses import fields
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.models.layers import Normalise, kernel
from facejax.ops.conv import Maps, blurred, conv, conv_pool, local_conv, padded, pool
from facejax.ops.distances import unit
from facejax.ops.lowering import map_networks
from facejax.ops.patches import Box, cut, standardise


class _Layers(nn.Module):
    """What a patch network is made of.

    With `batch_norm=False` it is the paper's network. Otherwise each layer is normalised and the last has no ReLU.
    `supervise` gives the first three stages a dense layer each, for a loss of its own (DeepID2+). `deep` stacks two
    convolutions in the first two stages, and makes the last two of inception layers (DeepID3).
    """

    widths: tuple[int, ...] = (20, 40, 60, 80)
    features: int = 160
    skip: bool = True
    batch_norm: bool = True
    supervise: bool = False
    deep: bool = False


class PatchNetwork(_Layers):
    """Two shared convolutions, one shared within 2 × 2 regions, one unshared, and a dense layer on the last two."""

    def __call__(self, x: Maps, train: bool = False, axis_name: str | None = None) -> Float[Array, "batch features"]:
        return self.heads(x, train, axis_name)[0]

    @nn.compact
    def heads(self, x: Maps, train: bool = False, axis_name: str | None = None) -> list[Float[Array, "batch features"]]:
        """The DeepID, and then the features of each supervised stage."""

        def normalise(x: Array) -> Array:
            return Normalise(train, axis_name, self.batch_norm)(x)

        def layer(x: Maps, name: str, width: int, side: int) -> Maps:
            return nn.relu(normalise(conv(padded(x, side // 2), kernel(self, name, (), width, side, len(x)))))

        def inception(x: Maps, name: str, width: int) -> Maps:
            branches = {"a": (x, [1]), "b": (x, [1, 3]), "c": (x, [1, 3, 3]), "d": (blurred(x), [1])}
            outputs = []
            for branch, (y, sides) in branches.items():
                for number, side in enumerate(sides):
                    y = layer(y, f"{name}{branch}{number}", max(1, width // 4), side)
                outputs.append(y)
            return jnp.concatenate(outputs)

        def dense(name: str, *maps: Array) -> Array:
            x = jnp.concatenate([one.reshape(-1, one.shape[-1]) for one in maps])
            x = normalise(kernel(self, name, (), self.features, 1, len(x))[:, 0, 0] @ x)
            return (x if self.batch_norm else nn.relu(x)).T

        stages = []
        for stage, side in ((1, 4), (2, 3)):
            # Pooling first leaves a quarter as much to normalise, and commutes with a bias and ReLU.
            x = nn.relu(normalise(conv_pool(x, kernel(self, f"conv{stage}", (), self.widths[stage - 1], side, len(x)))))
            stages.append(x := layer(x, f"conv{stage}b", len(x), 3) if self.deep else x)
        if self.deep:
            for number in range(3):
                x = inception(x, f"inception3_{number}", self.widths[2])
            pool3 = pool(x)
            top = inception(inception(pool3, "inception4_0", self.widths[3]), "inception4_1", self.widths[3])
        else:
            rows, columns = (x.shape[1] - 2) // 2, (x.shape[2] - 2) // 2
            x = local_conv(x, kernel(self, "conv3", (rows, columns), self.widths[2], 3, len(x)), pooled=True)
            pool3 = nn.relu(normalise(x))
            x = local_conv(pool3, kernel(self, "conv4", (rows - 1, columns - 1), self.widths[3], 2, len(pool3)))
            top = nn.relu(normalise(x.reshape(-1, x.shape[-1])))
        deepid = dense("dense", pool3, top) if self.skip else dense("dense", top)
        if not self.supervise:
            return [deepid]
        # The early maps are pooled again, or their dense layers would outweigh the whole network.
        return [deepid, dense("head1", pool(pool(stages[0]))), dense("head2", pool(stages[1])), dense("head3", pool3)]


class DeepID(_Layers):
    """One `PatchNetwork` for each box. Their variables are stacked, so that all of them are one compiled loop."""

    boxes: tuple[Box, ...] = ()
    patch_size: tuple[int, int] = (31, 31)
    grey: bool = False

    @nn.nowrap
    def patch_network(self) -> PatchNetwork:
        settings = {field.name: getattr(self, field.name) for field in fields(_Layers) if field.name != "parent"}
        return PatchNetwork(**settings, parent=None)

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
