"""An imported face network, as an ordinary Flax module."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.models.graph.graph import graph_from_text
from facejax.ops.batches import map_examples


class GraphNetwork(nn.Module):
    """Runs a graph on (face − mean) / deviation. Its batch statistics are fixed, also while training.

    Attributes:
        graph: What `Graph.to_text` gave. It has one output.
        mean, deviation: One number, or one for each channel in the network's order, on the scale from 0 to 255.
        bgr: It takes blue first.
        channels_first: It takes batch × 3 × height × width.
        batch: The only number of faces that the graph can take, or 0 for any.
    """

    graph: str
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    bgr: bool = False
    channels_first: bool = True
    batch: int = 0

    @nn.compact
    def __call__(self, faces: Float[Array, "batch height width 3"]) -> Float[Array, "batch features"]:
        graph = graph_from_text(self.graph)
        variables: dict[str, dict[str, Array]] = {"params": {}, "batch_stats": {}}
        for name, (collection, shape, _) in graph.weights.items():
            variables[collection][name] = self.variable(collection, name, partial(jnp.zeros, tuple(shape))).value

        def features(x: Array) -> Array:
            return graph.run(variables, x)[0].reshape(len(x), -1)

        x = ((faces[..., ::-1] if self.bgr else faces) - jnp.array(self.mean)) / jnp.array(self.deviation)
        if self.channels_first:
            x = x.transpose(0, 3, 1, 2)
        if not self.batch:
            return features(x)
        filled = jnp.pad(x, ((0, -len(x) % self.batch), (0, 0), (0, 0), (0, 0)))
        by_batch = map_examples(features, filled.reshape(-1, self.batch, *x.shape[1:]))
        return by_batch.reshape(len(filled), -1)[: len(x)]
