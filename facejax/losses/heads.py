"""Losses that own a centre for each person, as objects for `facejax.train`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from facejax.losses.base import Context, Embeddings, History, Labels, Loss, Result, as_result, register_loss
from facejax.losses.identity import identity_loss
from facejax.losses.metric import NPairLoss, TripletLoss

_ALL_AS_LONG = 1e-6  # A standard deviation that is only rounding.


@register_loss("softmax")
@dataclass(frozen=True)
class IdentityLoss(Loss):
    """Cross-entropy over the training people, with CosFace's margin (Wang et al. 2018); see `identity_loss`.

    Attributes:
        scale: What cosines are multiplied by. None gives a plain softmax, without a margin.
        margin: What is taken off the true person's cosine.
        ramp: The share of the steps over which the margin grows from 0. The whole of it would stall a young network.
        classes: How many people each step's softmax covers. 0 means all.
    """

    scale: float | None = 24.0
    margin: float = 0.25
    ramp: float = 0.25
    classes: int = 1024

    def init(self, key: PRNGKeyArray, embeddings: jax.ShapeDtypeStruct, people: int) -> dict[str, Array]:
        """A centre of about unit length for each person."""
        features = embeddings.shape[-1]
        return {"centres": jax.random.normal(key, (people, features)) / features**0.5}

    def sampled_rows(self) -> tuple[tuple[str, ...], int]:
        """The centres."""
        return ("centres",), self.classes

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        return self._result(embeddings, labels, context, margin=self._margin_at(context))

    def _margin_at(self, context: Context) -> Array | float:
        return self.margin * (jnp.minimum(1, context.step / (self.ramp * context.steps)) if self.ramp else 1)

    def _result(self, embeddings: Embeddings, labels: Labels, context: Context, **margins: Array | float) -> Result:
        value, accuracy = identity_loss(embeddings, context.params["centres"], labels, scale=self.scale, **margins)
        return Result(value, {"identity_loss": value, "accuracy": accuracy})


@register_loss("cosface")
@dataclass(frozen=True)
class CosFace(IdentityLoss):
    """`IdentityLoss` with the paper's settings (Wang et al. 2018)."""

    scale: float = 64.0
    margin: float = 0.35


@register_loss("arcface")
@dataclass(frozen=True)
class ArcFace(IdentityLoss):
    """`IdentityLoss` with the margin added to the angle: scale · cos(θ + margin) (Deng et al. 2019)."""

    scale: float = 64.0
    margin: float = 0.5

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        return self._result(embeddings, labels, context, margin=0.0, angle=self._margin_at(context))


@register_loss("adaface")
@dataclass(frozen=True)
class AdaFace(IdentityLoss):
    """A margin that goes by a face's quality, for which its embedding's length stands (Kim et al. 2022).

    With the quality q from −1 to 1, the label's logit is scale · (cos(θ − margin · q) − margin · (1 + q)). That is
    ArcFace for the poorest faces and CosFace for average ones, and hard faces count less the poorer they are. The
    network must not normalise its embeddings.

    Attributes:
        concentration: q is this times the length's distance from the mean, in standard deviations.
        momentum: How much of that mean and deviation a step keeps.
    """

    scale: float = 64.0
    margin: float = 0.4
    concentration: float = 0.333
    momentum: float = 0.99

    def init_state(self, embeddings: jax.ShapeDtypeStruct) -> dict[str, Array]:
        """The running mean and deviation of the lengths, which the first batch sets."""
        return {"length_mean": jnp.zeros(()), "length_deviation": jnp.zeros(())}

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        lengths = jnp.linalg.norm(jax.lax.stop_gradient(embeddings), axis=1)
        kept = jnp.where(context.step == 0, 0, self.momentum)
        mean = kept * context.state["length_mean"] + (1 - kept) * lengths.mean()
        deviation = kept * context.state["length_deviation"] + (1 - kept) * lengths.std(ddof=1)
        quality = jnp.clip(self.concentration * (lengths - mean) / (deviation + 1e-3), -1, 1)
        margin = self._margin_at(context)
        result = self._result(embeddings, labels, context, margin=margin * (1 + quality), angle=-margin * quality)
        metrics = {**result.metrics, "length_deviation": deviation}
        return Result(result.value, metrics, {"length_mean": mean, "length_deviation": deviation})

    def diagnose(self, history: History, steps: int) -> str | None:
        """Also embeddings that are all as long, with which it would be CosFace."""
        if history[-1]["length_deviation"] < _ALL_AS_LONG:
            return (
                "AdaFace goes by the embeddings' lengths, and these are all alike. The network must not scale them: "
                "give it unit_length=False or, in the triplet experiment, set train.normalise=false"
            )
        return super().diagnose(history, steps)


@dataclass(frozen=True)
class WithSoftmax(Loss):
    """Another loss, with a softmax over the people before it, beside it, or both.

    Attributes:
        loss: Such as a `TripletLoss`.
        warm_start: The share of the steps that follow the softmax alone. Mining can collapse a young network.
        weight: The softmax's weight after that.
        softmax: The softmax.
    """

    loss: Loss
    warm_start: float = 0.5
    weight: float = 0.0
    softmax: IdentityLoss = IdentityLoss()

    def init(self, key: PRNGKeyArray, embeddings: jax.ShapeDtypeStruct, people: int) -> dict[str, Array]:
        """The softmax's centres and, under `other`, any parameters of the other loss."""
        softmax_key, other_key = jax.random.split(key)
        other = {f"other {name}": x for name, x in self.loss.init(other_key, embeddings, people).items()}
        return {**self.softmax.init(softmax_key, embeddings, people), **other}

    def init_state(self, embeddings: jax.ShapeDtypeStruct) -> dict[str, Array]:
        """The other loss's."""
        return self.loss.init_state(embeddings)

    def sampled_rows(self) -> tuple[tuple[str, ...], int]:
        """The softmax's and the other loss's. Sampling renumbers the people, so the other loss must allow it."""
        names, count = self.softmax.sampled_rows()
        other_names, other_count = self.loss.sampled_rows()
        only_compares_labels = type(self.loss) in (TripletLoss, NPairLoss)
        allowed = only_compares_labels or other_count > 0
        return (*names, *(f"other {name}" for name in other_names)), count if allowed else 0

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        own = {name.removeprefix("other "): x for name, x in context.params.items() if name.startswith("other ")}
        other = as_result(self.loss(embeddings, labels, context._replace(params=own)))
        softmax = self.softmax(embeddings, labels, context).value
        # Scaled to a triplet loss's size, so that Adam's step length carries over.
        warming = softmax / (self.softmax.scale or 1)
        is_warming = context.step < int(self.warm_start * context.steps)
        return other._replace(value=jnp.where(is_warming, warming, other.value + self.weight * softmax))

    def diagnose(self, history: History, steps: int) -> str | None:
        """As the other loss does."""
        return self.loss.diagnose(history, steps)
