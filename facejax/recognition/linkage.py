"""Grouping embeddings by average linkage, without a table of all pairs.

Between two groups of unit vectors, the mean cosine over all pairs is the product of the groups' means. So a group is
kept as its mean and its size, and each round needs only every group's nearest other. Two groups that are each other's
nearest merge, as they would in the end. Smaller ones whose nearest is one of them come along, if they are well within
reach of both together; that keeps the rounds few. A group with nobody near can never merge, and leaves the search.
"""

from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float, Int

from facejax.recognition.quality import LEAST_QUALITY, Rule

_DRIFT = 0.4  # A similarity to a group of n may still change by about this over √n, as the group grows.
_TILE = 1024  # The rows and columns of the similarities that are in memory at a time.


def link(embeddings: Float[np.ndarray, "n d"], qualities: Float[np.ndarray, " n"], rule: Rule) -> Int[np.ndarray, " n"]:
    """Each face's group, from 0 for the largest, or −1 for a face that is left alone.

    Two groups merge if their faces are within the rule's threshold on average. Each pair of poor faces counts as
    farther by the first-order term of `Rule.matches`, which is a product too. The poorest faces take no part.

    >>> link(np.eye(3)[[0, 1, 2, 1, 0, 1]], np.ones(6), Rule(0.5)).tolist()
    [1, 0, -1, 0, 1, 0]
    """
    faces = np.flatnonzero(qualities >= LEAST_QUALITY)
    damage = (rule.threshold * rule.fragility) ** 0.5 * (1 - qualities[faces])
    means = np.column_stack([embeddings[faces], damage]).astype(np.float32)
    sizes = np.ones(len(faces), np.float32)
    least = 1 - rule.threshold
    leaders = np.arange(len(faces))  # For each face, the row that stands for its group.
    active = np.arange(len(faces))
    while len(active) > 1:
        nearest, similarities = _nearest_others(means[active])
        targets = np.arange(len(faces))
        targets[active] = active[_merges(means[active], sizes[active], nearest, similarities, least)]
        joining = active[targets[active] != active]
        _pool(means, sizes, joining, targets[joining])
        leaders = targets[leaders]
        active = active[(targets[active] == active) & (similarities >= least)]
    groups = np.full(len(embeddings), -1)
    groups[faces] = _numbered_by_size(leaders)
    return groups


def _signed(means: np.ndarray) -> np.ndarray:
    """With the damage negated, so that a product with other means takes the shared damage off the cosine."""
    return np.column_stack([means[:, :-1], -means[:, -1]])


def _nearest_others(means: Float[np.ndarray, "n d"]) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each row's most similar other row, and that similarity."""
    nearest = np.zeros(len(means), int)
    similarities = np.full(len(means), -np.inf, np.float32)

    def update(tile: np.ndarray, first_row: int, first_column: int) -> None:
        best = tile.max(1)
        improved = np.flatnonzero(best > similarities[first_row : first_row + len(tile)])
        similarities[first_row + improved] = best[improved]
        nearest[first_row + improved] = first_column + tile[improved].argmax(1)

    signed = _signed(means)
    for i, j in combinations_with_replacement(range(0, len(means), _TILE), 2):
        tile = signed[i : i + _TILE] @ means[j : j + _TILE].T
        if i == j:
            np.fill_diagonal(tile, -np.inf)
        else:
            update(tile.T, j, i)  # Similarity is symmetric, so each tile serves its columns too.
        update(tile, i, j)
    closest = similarities.argmax()
    nearest[nearest[closest]] = closest  # Only rounding could say otherwise, and then nothing might merge.
    return nearest, similarities


def _merges(
    means: np.ndarray, sizes: np.ndarray, nearest: np.ndarray, similarities: np.ndarray, least: float
) -> Int[np.ndarray, " n"]:
    """The group that each joins in this round, which may be itself."""
    own = np.arange(len(means))
    mutual = (nearest[nearest] == own) & (np.maximum(similarities, similarities[nearest]) >= least)
    pair_sizes = sizes + sizes[nearest]
    pair_means = (sizes[:, None] * means + (sizes[:, None] * means)[nearest]) / pair_sizes[:, None]
    to_pair = np.einsum("nd,nd->n", _signed(means), pair_means[nearest])
    near_pair = to_pair >= least + _DRIFT / np.sqrt(pair_sizes[nearest])
    follows = ~mutual & mutual[nearest] & near_pair & (sizes < pair_sizes[nearest])
    pair_leaders = np.minimum(own, nearest)
    return np.where(mutual, pair_leaders, np.where(follows, pair_leaders[nearest], own))


def _pool(means: np.ndarray, sizes: np.ndarray, joining: np.ndarray, targets: np.ndarray) -> None:
    """Add the joining groups to their targets, in place."""
    grown = np.unique(targets)
    means[grown] *= sizes[grown, None]
    np.add.at(means, targets, sizes[joining, None] * means[joining])
    np.add.at(sizes, targets, sizes[joining])
    means[grown] /= sizes[grown, None]


def _numbered_by_size(leaders: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    _, groups, counts = np.unique(leaders, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(counts > 1, ranks, -1)[groups]
