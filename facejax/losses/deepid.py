"""The loss of one DeepID patch network, as an object for `facejax.train`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from facejax.losses.base import Context, History, Labels, Loss, Result, as_result, register_loss
from facejax.losses.heads import IdentityLoss
from facejax.losses.identity import lowest_error_margin, similarity_loss
from facejax.ops.distances import unit

_RECENT_BATCHES = 8  # DeepID2's margin is fitted to the pairs of this many.
_IDENTITY = "identity "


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
        stages, one_stage = _stages_of(embeddings)
        return jax.vmap(lambda key: self.identity.init(key, one_stage, people))(jax.random.split(key, stages))

    def init_state(self, embeddings: jax.ShapeDtypeStruct) -> dict[str, Array]:
        """The similarity loss's margin, the pairs that it is fitted to, and each stage's state of the identity loss."""
        stages, one_stage = _stages_of(embeddings)
        count = _RECENT_BATCHES * one_stage.shape[0]
        recent = _packed(jnp.ones(count), same=jnp.zeros(count, bool))
        return {"margin": jnp.ones(()), "recent": recent, **_stacked([self.identity.init_state(one_stage)] * stages)}

    def sampled_rows(self) -> tuple[tuple[str, ...], int]:
        """The identity loss's."""
        return self.identity.sampled_rows()

    def __call__(self, embeddings: Float[Array, "*stages batch d"], labels: Labels, context: Context) -> Result:
        stages = embeddings if embeddings.ndim == 3 else embeddings[None]

        def identify(stage: int) -> Result:
            params = {name: stacked[stage] for name, stacked in context.params.items()}
            state = _of_stage(context.state, stage)
            result = as_result(self.identity(stages[stage], labels, context._replace(params=params, state=state)))
            return result._replace(state={**state, **(result.state or {})})

        results = [identify(stage) for stage in range(len(stages))]
        state = _stacked([result.state or {} for result in results])
        (value, found, _), *earlier = results
        metrics = {**found, "identity_loss": value}
        if "active" in found:
            metrics.setdefault("accuracy", 1 - found["active"])
        if earlier:
            metrics["stage_loss"] = jnp.mean(jnp.array([result.value for result in earlier]))
            value += metrics["stage_loss"]
        if not self.similarity_weight:
            return Result(value, metrics, state)
        deepid = unit(stages[0]) if self.normalise else stages[0]
        similarity, fitted = _similarity(deepid, labels, context.state)
        metrics |= {"similarity_loss": similarity, "similarity_margin": fitted["margin"]}
        return Result(value + self.similarity_weight * similarity, metrics, state | fitted)

    def diagnose(self, history: History, steps: int) -> str | None:
        """As the identity loss does, from its metrics on the DeepID."""
        return self.identity.diagnose(history, steps)


def _stages_of(embeddings: jax.ShapeDtypeStruct) -> tuple[int, jax.ShapeDtypeStruct]:
    """How many stages there are, the DeepID first, and the shape of one."""
    count = embeddings.shape[0] if embeddings.ndim == 3 else 1
    return count, jax.ShapeDtypeStruct(embeddings.shape[-2:], embeddings.dtype)


def _stacked(states: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """The identity loss's state at each stage, under names that the similarity loss does not use."""
    return {_IDENTITY + name: jnp.stack([state[name] for state in states]) for name in states[0]}


def _of_stage(state: Mapping[str, Array], stage: int) -> dict[str, Array]:
    return {name.removeprefix(_IDENTITY): x[stage] for name, x in state.items() if name.startswith(_IDENTITY)}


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
