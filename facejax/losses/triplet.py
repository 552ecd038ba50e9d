"""The triplet loss (Schroff et al. 2015, arXiv 1503.03832; Hermans et al. 2017, arXiv 1703.07737)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from facejax.losses import mining as miners
from facejax.losses.mining import Triplets
from facejax.ops.collectives import gather
from facejax.ops.distances import at_least_float32, matmul, root, spread, squared_distances

Stats = dict[str, Array]
MINING = ("all", "hard", "semihard", "hardest_positives", "random")


@jax.jit(static_argnames=("mining", "squared", "soft", "k", "axis_name"))
def triplet_loss(
    embeddings: Float[Array, "batch d"],
    labels: Int[Array, " batch"],
    mining: str = "semihard",
    margin: float = 0.2,
    *,
    squared: bool = True,
    soft: bool = False,
    k: int = 10,
    key: PRNGKeyArray | None = None,
    axis_name: str | None = None,
) -> tuple[Array, Stats]:
    """The mean of max(d(a, p) − d(a, n) + margin, 0) over mined triplets, and statistics of the mining.

    Args:
        embeddings: Used as they are; scale them to unit length first if the margin assumes it.
        labels: Integers, in any order.
        mining: `all`: every triplet, averaged over those with a positive loss. `hard`: each anchor's farthest
            positive and nearest negative. `semihard`: for each anchor and positive, the nearest negative that is
            farther than the positive, or else the farthest. `hardest_positives`: the same for only the `k` farthest
            positive pairs, from both ends. `random`: one random triplet for each anchor, drawn with `key`.
        squared: Whether d is the squared Euclidean distance or the plain one.
        soft: Use log(1 + exp(d(a, p) − d(a, n))), without a margin. Not for `all` or `semihard`.
        axis_name: Under `pmap`, its axis. Mining then covers every device's rows, and each device returns the whole
            loss; average the parameters' gradients with `pmean` as usual. Give every device the same `key`.

    Returns:
        The loss, which is 0 without a triplet, and `triplets` (how many were mined), `active` (the share of those
        with a positive loss) and `spread` (the mean squared distance between embeddings, 0 after a collapse).

    >>> loss, stats = triplet_loss(jnp.array([[0.0], [2.0], [1.0]]), jnp.array([7, 7, 3]), mining="hard", margin=0.5)
    >>> float(loss), int(stats["triplets"])
    (3.5, 2)
    """
    embeddings, labels = gather((_checked(embeddings, labels), labels), axis_name)
    if mining not in ("all", "semihard"):
        triplets = mine_triplets(embeddings, labels, mining, k=k, key=key)
        return loss_of_triplets(embeddings, triplets, margin, squared=squared, soft=soft)
    if soft:
        raise ValueError(f"the soft margin needs a fixed number of triplets, which mining={mining!r} does not give")
    count = miners.count_all if mining == "all" else miners.count_semihard
    mine = partial(count, miners.group(labels), margin=lax.stop_gradient(margin))
    weights, active, mined = miners.for_each_anchor(mine, _distances(embeddings, squared))
    total = _weighted_distances(squared, embeddings, weights) + margin * active.sum()
    averaged_over = (active if mining == "all" else mined).sum()
    return total / jnp.maximum(averaged_over, 1), _stats(embeddings, active.sum(), mined.sum())


@jax.jit(static_argnames=("mining", "k"))
def mine_triplets(
    embeddings: Float[Array, "batch d"],
    labels: Int[Array, " batch"],
    mining: str = "hard",
    *,
    k: int = 10,
    key: PRNGKeyArray | None = None,
) -> Triplets:
    """Triplets as indices: `hard`, `hardest_positives`, `random`, or `semihard` with a random positive per anchor."""
    embeddings = lax.stop_gradient(_checked(embeddings, labels))
    groups = miners.group(labels)
    distances = squared_distances(embeddings, embeddings)
    if mining == "hard":
        return miners.for_each_anchor(partial(miners.hardest, groups), distances)
    if mining == "hardest_positives":
        return miners.hardest_positives(groups, distances, k)
    if mining not in ("random", "semihard"):
        raise ValueError(f"mining is one of {', '.join(MINING)}, not {mining!r}")
    if key is None:
        raise ValueError(f"{mining} triplets need a random key")
    drawn = jax.vmap(partial(miners.random_triplet, groups))(
        jnp.arange(len(labels)), jax.random.split(key, len(labels))
    )
    if mining == "random":
        return drawn
    negatives = miners.for_each_anchor(
        lambda a, row: miners.semihard_negative(groups, a, row, drawn.positive[a]), distances
    )
    return drawn._replace(negative=negatives)


def loss_of_triplets(
    embeddings: Float[Array, "batch d"],
    triplets: Triplets,
    margin: float = 0.2,
    *,
    squared: bool = True,
    soft: bool = False,
) -> tuple[Array, Stats]:
    """The mean loss of the valid ones among triplets that are already chosen."""
    embeddings = at_least_float32(embeddings)
    near, far = (jnp.sum((embeddings[triplets.anchor] - embeddings[other]) ** 2, -1) for other in triplets[1:3])
    gap = near - far if squared else root(near) - root(far)
    losses = jnp.where(triplets.valid, jax.nn.softplus(gap) if soft else jax.nn.relu(gap + margin), 0)
    mined = triplets.valid.sum()
    return losses.sum() / jnp.maximum(mined, 1), _stats(embeddings, jnp.sum(triplets.valid & (gap + margin > 0)), mined)


def npair_loss(
    embeddings: Float[Array, "batch d"], labels: Int[Array, " batch"], scale: float = 6.0
) -> tuple[Array, Stats]:
    """The mean over anchors and positives of log(1 + Σₙ exp(scale · (d(a, p) − d(a, n)))), with d squared (Sohn 2016).

    It is the soft-margin triplet loss against every negative at once, the hardest weighing most; or a softmax that
    picks the positive out from the other people. `active` is the share of positives that a negative is nearer than.

    >>> loss, stats = npair_loss(jnp.array([[0.0, 0.0], [2.0, 0.0], [1.0, 3**0.5]]), jnp.array([7, 7, 3]))
    >>> round(float(loss), 3)
    0.693
    """
    embeddings = _checked(embeddings, labels)
    same = labels[:, None] == labels
    closeness = -scale * squared_distances(embeddings, embeddings)
    negatives = jnp.where(same, -1e30, closeness)
    pairs = same & ~jnp.eye(len(labels), dtype=bool) & ~same.all()
    losses = jax.nn.softplus(jax.nn.logsumexp(negatives, 1, keepdims=True) - closeness)
    active = jnp.sum(pairs & (closeness < negatives.max(1, keepdims=True)))
    return jnp.sum(jnp.where(pairs, losses, 0)) / jnp.maximum(pairs.sum(), 1), _stats(embeddings, active, pairs.sum())


def _distances(embeddings: Array, squared: bool) -> Array:
    distances = squared_distances(embeddings, embeddings)
    return distances if squared else root(distances)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _weighted_distances(squared: bool, embeddings: Array, weights: Array) -> Array:
    """Σ wᵢⱼ·d(i, j), for constant weights."""
    return jnp.sum(jnp.sum(weights * _distances(embeddings, squared), 1))


@_weighted_distances.defjvp
def _weighted_distances_jvp(
    squared: bool, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Each pair pulls along xᵢ − xⱼ from both ends, which is one matrix product where autodiff would take two."""
    embeddings, weights = primals
    if squared:
        pulls = 2 * weights
    else:
        distances = _distances(embeddings, squared)
        pulls = weights / jnp.where(distances > 0, distances, jnp.inf)
    pulls = pulls + pulls.T
    centred = embeddings - embeddings[0]
    gradient = pulls.sum(1, keepdims=True) * centred - matmul(pulls, centred)
    return _weighted_distances(squared, embeddings, weights), jnp.sum(gradient * tangents[0])


def _checked(embeddings: Array, labels: Array) -> Array:
    if embeddings.ndim != 2 or labels.shape != embeddings.shape[:1] or not len(labels):
        raise ValueError(
            f"expected embeddings (batch, d) and labels (batch,), not {embeddings.shape} and {labels.shape}"
        )
    return at_least_float32(embeddings)


def _stats(embeddings: Array, active: Array, mined: Array) -> Stats:
    return {
        "triplets": mined.astype(jnp.float32),
        "active": active / jnp.maximum(mined, 1),
        "spread": spread(embeddings),
    }
