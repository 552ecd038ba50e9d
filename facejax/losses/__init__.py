"""Losses, as pure functions for use under your own `jit`, `grad`, `vmap` and `pmap`."""

from facejax.losses.identity import identity_loss, lowest_error_margin, similarity_loss
from facejax.losses.mining import Triplets
from facejax.losses.triplet import loss_of_triplets, mine_triplets, triplet_loss

__all__ = [
    "Triplets",
    "identity_loss",
    "loss_of_triplets",
    "lowest_error_margin",
    "mine_triplets",
    "similarity_loss",
    "triplet_loss",
]
