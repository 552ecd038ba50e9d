"""Losses that compare the faces of a batch with each other, as objects for `facejax.train`."""

import math
from dataclasses import dataclass

import jax.numpy as jnp

from facejax.errors import FacejaxError
from facejax.losses.base import Context, Embeddings, History, Labels, Loss, Result, explain_collapse, register_loss
from facejax.losses.mining import Triplets
from facejax.losses.triplet import MINING, loss_of_triplets, npair_loss, triplet_loss
from facejax.ops.distances import unit

# A run is stuck when the embeddings are this close together, and the loss this near to its value at one point.
_STUCK_SPREAD = 0.05
_STUCK_WITHIN = 0.02


@register_loss("triplet")
@dataclass(frozen=True)
class TripletLoss(Loss):
    """max(d(a, p) − d(a, n) + margin, 0) over triplets mined in the batch (Schroff et al. 2015).

    Attributes:
        mining: As for `triplet_loss`. Or `offline`, if the batch is triplets already, as `OfflineTriplets` draws it.
        margin, squared, soft, k: As for `triplet_loss`.
        normalise: Scale the embeddings to length 1 first. Hermans et al. 2017 do not, and use plain distances.
    """

    mining: str = "semihard"
    margin: float = 0.2
    squared: bool = True
    soft: bool = False
    k: int = 10
    normalise: bool = True

    def __post_init__(self) -> None:
        if self.mining not in (*MINING, "offline"):
            raise FacejaxError(f"mining is one of {', '.join(MINING)} or offline, not {self.mining!r}")
        if self.soft and self.mining in ("all", "semihard"):
            raise FacejaxError(f"the soft margin does not go with {self.mining} mining; use hard")

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        embeddings = unit(embeddings) if self.normalise else embeddings
        if self.mining == "offline":
            triplets = _in_threes(labels)
            value, stats = loss_of_triplets(embeddings, triplets, self.margin, squared=self.squared, soft=self.soft)
        else:
            value, stats = triplet_loss(
                embeddings,
                labels,
                self.mining,
                self.margin,
                squared=self.squared,
                soft=self.soft,
                k=self.k,
                key=context.key,
            )
        return Result(value, {**stats, "triplet_loss": value})

    def diagnose(self, history: History, steps: int) -> str | None:
        """Also a loss that sits at the margin, or at ln 2, although the embeddings have not quite met."""
        if not self.normalise and history[-1]["step"] < steps:
            return None  # Hermans et al. saw such embeddings draw together first, and part later.
        at_one_point = math.log(2) if self.soft else self.margin
        stuck = [
            entry.get("spread", math.inf) < _STUCK_SPREAD and abs(entry["triplet_loss"] - at_one_point) < _STUCK_WITHIN
            for entry in history[-2:]
        ]
        return explain_collapse(history[-1]) if stuck == [True, True] else super().diagnose(history, steps)


def _in_threes(labels: Labels) -> Triplets:
    """Each three rows in turn, where they are an anchor, a positive and a negative."""
    anchors, positives, negatives = jnp.arange(len(labels) // 3 * 3).reshape(-1, 3).T
    valid = (labels[anchors] == labels[positives]) & (labels[anchors] != labels[negatives])
    return Triplets(anchors, positives, negatives, valid)


@register_loss("npair")
@dataclass(frozen=True)
class NPairLoss(Loss):
    """A softmax that picks each positive out from the batch's other people (Sohn 2016); see `npair_loss`.

    Attributes:
        scale: What squared distances are multiplied by.
        normalise: Scale the embeddings to length 1 first.
    """

    scale: float = 6.0
    normalise: bool = True

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        value, stats = npair_loss(unit(embeddings) if self.normalise else embeddings, labels, self.scale)
        return Result(value, {**stats, "triplet_loss": value})
