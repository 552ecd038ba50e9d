"""DeepID's patch networks (Sun, Wang and Tang, CVPR 2014)."""

from dataclasses import fields
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.models.ensemble import Ensemble
from facejax.models.layers import Normalise, conv, conv_pool, dense, flatten, local_conv
from facejax.ops.conv import Maps, blurred, pool
from facejax.ops.distances import unit
from facejax.ops.ensembles import map_networks
from facejax.ops.patches import Box, cut, standardise


class _Layers(nn.Module):
    """What a patch network is made of.

    Attributes:
        widths: The channels of the four stages.
        features: The length of a DeepID.
        skip: Whether the dense layer sees the third stage as well as the fourth.
        batch_norm: Normalise each layer, and give the last no ReLU. Without, it is the paper's network.
        supervise: Give the first three stages a dense layer each, for a loss of its own (DeepID2+).
        deep: Stack two convolutions in the first two stages, and make the last two of inception layers (DeepID3).
        leak: The slope of each hidden layer's ReLU below zero.
    """

    widths: tuple[int, ...] = (20, 40, 60, 80)
    features: int = 160
    skip: bool = True
    batch_norm: bool = True
    supervise: bool = False
    deep: bool = False
    leak: float = 0.0


class PatchNetwork(_Layers):
    """Two shared convolutions, one shared within 2 × 2 regions, one unshared, and a dense layer on the last two."""

    def __call__(self, x: Maps, train: bool = False, axis_name: str | None = None) -> Float[Array, "batch features"]:
        return self.heads(x, train, axis_name)[0]

    @nn.compact
    def heads(self, x: Maps, train: bool = False, axis_name: str | None = None) -> list[Float[Array, "batch features"]]:
        """The DeepID, and then the features of each supervised stage."""

        def normalise(x: Array) -> Array:
            return Normalise(train, axis_name, self.batch_norm)(x)

        def activate(x: Array) -> Array:
            x = normalise(x)
            return nn.leaky_relu(x, self.leak) if self.leak else nn.relu(x)

        def inception(x: Maps, name: str, width: int) -> Maps:
            branches = {"a": (x, [1]), "b": (x, [1, 3]), "c": (x, [1, 3, 3]), "d": (blurred(x), [1])}
            outputs = []
            for branch, (y, sides) in branches.items():
                for number, side in enumerate(sides):
                    y = activate(conv(self, f"{name}{branch}{number}", y, max(1, width // 4), side, same_size=True))
                outputs.append(y)
            return jnp.concatenate(outputs)

        def head(name: str, *maps: Array) -> Array:
            x = normalise(dense(self, name, jnp.concatenate([flatten(one) for one in maps]), self.features))
            return (x if self.batch_norm else nn.relu(x)).T

        early = []
        for stage, side in ((1, 4), (2, 3)):
            x = activate(conv_pool(self, f"conv{stage}", x, self.widths[stage - 1], side))
            if self.deep:
                x = activate(conv(self, f"conv{stage}b", x, len(x), side=3, same_size=True))
            early.append(x)
        if self.deep:
            for number in range(3):
                x = inception(x, f"inception3_{number}", self.widths[2])
            third = pool(x)
            fourth = inception(third, "inception4_0", self.widths[3])
            fourth = inception(fourth, "inception4_1", self.widths[3])
        else:
            third = activate(local_conv(self, "conv3", x, self.widths[2], side=3, pooled=True))
            fourth = activate(flatten(local_conv(self, "conv4", third, self.widths[3], side=2)))
        deepid = head("dense", third, fourth) if self.skip else head("dense", fourth)
        if not self.supervise:
            return [deepid]
        # The early maps are pooled again, or their dense layers would outweigh the whole network.
        return [deepid, head("head1", pool(pool(early[0]))), head("head2", pool(early[1])), head("head3", third)]


class DeepID(_Layers, Ensemble):
    """One `PatchNetwork` for each box of the face.

    Attributes:
        boxes: The patches, as `facejax.ops.patches.deepid_boxes` gives them.
        patch_size: The height and width that each is resized to.
        grey: Whether to ignore colour.
    """

    boxes: tuple[Box, ...] = ()
    patch_size: tuple[int, int] = (31, 31)
    grey: bool = False
    stack: ClassVar[str] = "patches"

    @nn.nowrap
    def patch_network(self) -> PatchNetwork:
        """The network that each patch has a copy of."""
        settings = {field.name: getattr(self, field.name) for field in fields(_Layers) if field.name != "parent"}
        return PatchNetwork(**settings, parent=None)

    @nn.nowrap
    def member_inputs(self, faces: Float[Array, "batch height width 3"]) -> tuple[Maps, Array]:
        """The faces, and each network's box."""
        return standardise(faces, self.grey), jnp.array(self.boxes)

    @nn.nowrap
    def train_member(self, variables: Any, shared: Maps, own: Array, axis_name: str | None) -> tuple[Array, Any]:
        """One patch's features. If the stages are supervised, theirs follow along a new first axis."""
        patch = cut(shared, own, self.patch_size)
        heads, changed = self.patch_network().apply(
            variables, patch, True, axis_name, method="heads", mutable="batch_stats"
        )
        return jnp.stack(heads) if self.supervise else heads[0], dict(changed)

    @nn.compact
    def __call__(self, faces: Float[Array, "batch height width 3"]) -> Float[Array, "batch patches*features"]:
        """Each patch's unit-length DeepID, side by side, with the batch statistics as training left them."""
        network = self.patch_network()
        x, boxes = self.member_inputs(faces)
        if self.is_initializing():
            patch = cut(x, boxes[0], self.patch_size)
            keys = jax.random.split(self.make_rng("params"), len(boxes))
            for collection, tree in jax.vmap(lambda key: network.init(key, patch))(keys).items():
                self.put_variable(collection, self.stack, tree)

        @jax.checkpoint  # When fine-tuning, recomputing is cheaper than keeping every network's activations.
        def describe(member: tuple[Any, Array]) -> Any:
            variables, box = member
            return network.apply(variables, cut(x, box, self.patch_size))

        stacked = {collection: tree[self.stack] for collection, tree in self.variables.items()}
        by_patch = unit(map_networks(describe, (stacked, boxes)))
        return by_patch.transpose(1, 0, 2).reshape(len(faces), -1)
