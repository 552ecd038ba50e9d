"""Which triplets count. Every miner is written for one anchor, and batched with `vmap`.

Mining takes no gradient. Nothing here is larger than batch × batch, and labels may be traced and in any order.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from facejax.ops.distances import place_of

Row = Float[Array, " batch"]  # One anchor's distance to everything.
_BLOCK = 1 << 17  # Distances mined at a time, so that repeated passes over them stay in the cache.
_SLOTS = 4  # Positives handled in one pass.


class Groups(NamedTuple):
    """The batch by person: anchor i's person has the rows order[start[i] : start[i] + size[i]]."""

    labels: Int[Array, " batch"]
    order: Int[Array, " batch"]
    start: Int[Array, " batch"]
    size: Int[Array, " batch"]

    def positive(self, anchor: Array, slot: Array) -> tuple[Array, Array]:
        """The anchor's slot-th positive, and whether there is one that also has a negative to go with it."""
        member = self.order.at[self.start[anchor] + slot].get(mode="clip")
        member = self.order.at[self.start[anchor] + slot + (member >= anchor)].get(mode="clip")  # Skip the anchor.
        return member, (slot < self.size[anchor] - 1) & (self.size[anchor] < len(self.labels))

    def negatives(self, anchor: Array, row: Row, otherwise: float) -> Row:
        """The anchor's distances to other people, and `otherwise` in its own person's places."""
        return jnp.where(self.labels != self.labels[anchor], row, otherwise)


class Triplets(NamedTuple):
    """Indices into the batch. The arrays have a fixed length, so `valid` marks the entries that exist."""

    anchor: Int[Array, " n"]
    positive: Int[Array, " n"]
    negative: Int[Array, " n"]
    valid: Bool[Array, " n"]


def group(labels: Int[Array, " batch"]) -> Groups:
    """Sort a batch by person."""
    order = jnp.argsort(labels, stable=True)
    method = "compare_all" if len(labels) <= 256 else "scan_unrolled"
    start, end = (jnp.searchsorted(labels[order], labels, side=side, method=method) for side in ("left", "right"))
    return Groups(labels, order, start, end - start)


def for_each_anchor(mine: Callable[[Array, Row], Any], distances: Float[Array, "batch batch"]) -> Any:
    """`mine(anchor, row)` for every row of the distances, a block at a time."""
    count = len(distances)
    rows = (jnp.arange(count), lax.stop_gradient(distances))
    block = max(1, _BLOCK // count)
    block = next((size for size in range(block, block // 2, -1) if count % size == 0), block)  # Compiles once.
    return jax.vmap(mine)(*rows) if block >= count else lax.map(lambda row: mine(*row), rows, batch_size=block)


def hardest(groups: Groups, anchor: Array, row: Row) -> Triplets:
    """The farthest positive and the nearest negative."""
    positives = jnp.where((groups.labels == groups.labels[anchor]) & (jnp.arange(len(row)) != anchor), row, -jnp.inf)
    negatives = groups.negatives(anchor, row, jnp.inf)
    farthest = positives.max()
    nearest = negatives.min()
    valid = (farthest != -jnp.inf) & (nearest != jnp.inf)
    return Triplets(anchor, place_of(farthest, positives), place_of(nearest, negatives), valid)


def semihard_negative(groups: Groups, anchor: Array, row: Row, positive: Array) -> Array:
    """The nearest negative that is farther than the positive or, failing that, the farthest."""
    negatives = groups.negatives(anchor, row, -jnp.inf)
    nearest = jnp.min(jnp.where(negatives > row[positive], negatives, jnp.inf))
    return place_of(jnp.minimum(nearest, negatives.max()), negatives)


def random_triplet(groups: Groups, anchor: Array, key: PRNGKeyArray) -> Triplets:
    """A positive and a negative, each uniformly at random."""
    count = len(groups.labels)
    size = groups.size[anchor]
    slot, place = jax.random.randint(key, (2,), 0, jnp.stack([size - 1, count - size]))
    positive, valid = groups.positive(anchor, slot)
    return Triplets(anchor, positive, groups.order[(groups.start[anchor] + size + place) % count], valid)


def hardest_positives(groups: Groups, distances: Float[Array, "batch batch"], k: int) -> Triplets:
    """The k farthest pairs of one person, each from both of its ends, with their semi-hard negatives."""
    count = len(distances)
    distances = lax.stop_gradient(distances)
    pairs = jnp.triu(groups.labels[:, None] == groups.labels, 1) & (groups.size < count)
    farthest, flat = lax.top_k(jnp.where(pairs, distances, -1).ravel(), min(k, count * count))
    anchors = jnp.r_[flat // count, flat % count]
    positives = jnp.r_[flat % count, flat // count]
    negatives = jax.vmap(lambda a, p: semihard_negative(groups, a, distances[a], p))(anchors, positives)
    return Triplets(anchors, positives, negatives, jnp.tile(farthest >= 0, 2))


# Batch-all and semi-hard mining find a number of triplets that depends on the labels. Their hinge loss is linear in
# the distances, so they return how often each distance enters it: + as a positive, − as a negative. They also count
# the active triplets and all triplets.


def count_all(groups: Groups, anchor: Array, row: Row, margin: float | Array) -> tuple[Row, Array, Array]:
    """For all the anchor's triplets: each distance's weight in the loss, how many are active, and how many in all."""
    negatives = groups.negatives(anchor, row, jnp.inf)

    def some(positives: Array, exists: Array, weights: Row) -> tuple[Row, Array]:
        active = [
            (negatives < limit).astype(row.dtype) for limit in jnp.where(exists, row[positives] + margin, -jnp.inf)
        ]
        return weights - sum(active), jnp.stack([one.sum() for one in active])

    size = groups.size[anchor].astype(jnp.float32)
    return *_over_positives(groups, anchor, row, some), (size - 1) * (len(row) - size)


def count_semihard(groups: Groups, anchor: Array, row: Row, margin: float | Array) -> tuple[Row, Array, Array]:
    """As `count_all`, for each of the anchor's positives with its semi-hard negative."""

    def some(positives: Array, exists: Array, weights: Row) -> tuple[Row, Array]:
        negatives = jnp.stack([semihard_negative(groups, anchor, row, positive) for positive in positives])
        active = (exists & (row[negatives] < row[positives] + margin)).astype(row.dtype)
        return weights.at[negatives].add(-active), active

    size = groups.size[anchor]
    return *_over_positives(groups, anchor, row, some), jnp.where(size < len(row), size - 1.0, 0)


def _over_positives(
    groups: Groups, anchor: Array, row: Row, some: Callable[..., tuple[Row, Array]]
) -> tuple[Row, Array]:
    """Go through the anchor's positives a few at a time, as often as the batch's largest person needs."""

    def one_pass(number: Array, totals: tuple[Row, Array]) -> tuple[Row, Array]:
        positives, exists = groups.positive(anchor, number * _SLOTS + jnp.arange(_SLOTS))
        weights, active = some(positives, exists, totals[0])
        return weights.at[positives].add(active), totals[1] + active.sum()

    passes = (groups.size.max() + _SLOTS - 2) // _SLOTS
    return lax.fori_loop(0, passes, one_pass, (jnp.zeros_like(row), jnp.zeros((), row.dtype)))
