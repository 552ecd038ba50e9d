"""Losses, as pure functions for use under your own `jit`, `grad`, `vmap` and `pmap`."""

from facejax.losses.identity import identity_loss, lowest_error_margin, similarity_loss
from facejax.losses.mining import Triplets
from facejax.losses.preference import preference_loss
from facejax.losses.style import content_loss, gram_matrix, layer_style_loss, total_variation
from facejax.losses.triplet import loss_of_triplets, mine_triplets, npair_loss, triplet_loss

__all__ = [
    "Triplets",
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
