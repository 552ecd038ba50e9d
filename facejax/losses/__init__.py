"""Losses: pure functions for your own `jit`, `grad`, `vmap` and `pmap`, and objects for `facejax.train`."""

from facejax.losses.base import Context, Loss, Result
from facejax.losses.deepid import DeepIDLoss
from facejax.losses.heads import AdaFace, ArcFace, CosFace, IdentityLoss, WithSoftmax
from facejax.losses.identity import identity_loss, lowest_error_margin, similarity_loss
from facejax.losses.metric import NPairLoss, TripletLoss
from facejax.losses.mining import Triplets
from facejax.losses.preference import preference_loss
from facejax.losses.style import content_loss, gram_matrix, layer_style_loss, total_variation
from facejax.losses.triplet import loss_of_triplets, mine_triplets, npair_loss, triplet_loss

__all__ = [
    "AdaFace",
    "ArcFace",
    "Context",
    "CosFace",
    "DeepIDLoss",
    "IdentityLoss",
    "Loss",
    "NPairLoss",
    "Result",
    "TripletLoss",
    "Triplets",
    "WithSoftmax",
    "content_loss",
    "gram_matrix",
    "identity_loss",
    "layer_style_loss",
    "loss_of_triplets",
    "lowest_error_margin",
    "mine_triplets",
    "npair_loss",
    "preference_loss",
    "similarity_loss",
    "total_variation",
    "triplet_loss",
]
