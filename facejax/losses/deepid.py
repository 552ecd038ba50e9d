"""The loss of one DeepID patch network, as an object for `facejax.train`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from facejax.losses.base import Context, Labels, Loss, Result, as_result, register_loss
from facejax.losses.heads import IdentityLoss
from facejax.losses.identity import lowest_error_margin, similarity_loss
from facejax.ops.distances import unit

_RECENT_BATCHES = 8  # DeepID2's margin is fitted to the pairs of this many.


@register_loss("deepid")
@dataclass(frozen=True)
class DeepIDLoss(Loss):
    """An identity loss on the DeepID and on each supervised stage (DeepID2+), and DeepID2's similarity loss.

    Attributes:
        identity: The loss that tells people apart. Each stage has parameters of its own for it.
        similarity_weight: Above 0, the batch must go person by person, as `PairSampler` and `PeopleSampler` draw it.
        normalise: The similarity loss compares features of length 1.
    """

    identity: Loss = IdentityLoss()  # noqa: RUF009, since it is frozen
    similarity_weight: float = 0.0
    normalise: bool = True

    def init(self, key: PRNGKeyArray, embeddings: jax.ShapeDtypeStruct, people: int) -> dict[str, Array]:
        """The identity loss's parameters, stacked over the stages."""
        stages = embeddings.shape[0] if embeddings.ndim == 3 else 1
        one_stage = jax.ShapeDtypeStruct(embeddings.shape[-2:], embeddings.dtype)
        return jax.vmap(lambda key: self.identity.init(key, one_stage, people))(jax.random.split(key, stages))

    def init_state(self, embeddings: jax.ShapeDtypeStruct) -> dict[str, Array]:
        """The similarity loss's margin, and the pairs that it is fitted to."""
        count = _RECENT_BATCHES * embeddings.shape[-2]
        return {"margin": jnp.ones(()), "recent": _packed(jnp.ones(count), same=jnp.zeros(count, bool))}

    def sampled_rows(self) -> tuple[tuple[str, ...], int]:
        """The identity loss's."""
        return self.identity.sampled_rows()

    def __call__(self, embeddings: Float[Array, "*stages batch d"], labels: Labels, context: Context) -> Result:
        deepid, *stages = embeddings if embeddings.ndim == 3 else [embeddings]

        def identify(features: Array, number: int) -> Result:
            params = {name: stacked[number] for name, stacked in context.params.items()}
            return as_result(self.identity(features, labels, context._replace(params=params, state={})))

        value, found, _ = identify(deepid, 0)
        metrics = {"identity_loss": value}
        if "accuracy" in found or "active" in found:
            metrics["accuracy"] = found["accuracy"] if "accuracy" in found else 1 - found["active"]
        if stages:
            losses = [identify(features, number).value for number, features in enumerate(stages, 1)]
            metrics["stage_loss"] = jnp.mean(jnp.array(losses))
            value += metrics["stage_loss"]
        if not self.similarity_weight:
            return Result(value, metrics)
        similarity, state = _similarity(unit(deepid) if self.normalise else deepid, labels, context.state)
        metrics |= {"similarity_loss": similarity, "similarity_margin": state["margin"]}
        return Result(value + self.similarity_weight * similarity, metrics, state)


def _similarity(features: Array, labels: Labels, state: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Each face is compared with the next, which is now the same person and now another."""
    same = labels == jnp.roll(labels, -1)
    loss, distances = similarity_loss(features, jnp.roll(features, -1, 0), same, state["margin"])
    recent = jnp.concatenate([state["recent"][len(same) :], _packed(distances, same)])
    return loss, {"recent": recent, "margin": lowest_error_margin(*_unpacked(recent))}


def _packed(distances: Float[Array, " n"], same: Bool[Array, " n"]) -> Float[Array, " n"]:
    """Pairs as checkpoints hold them: one number each, which is the distance, negated for one person."""
    return jnp.where(same, -distances, distances)


def _unpacked(pairs: Float[Array, " n"]) -> tuple[Float[Array, " n"], Bool[Array, " n"]]:
    return jnp.abs(pairs), jnp.signbit(pairs)
