"""Photographs by person, and random draws of them. A draw depends only on its generator, so a run can resume."""

import numpy as np
from jaxtyping import Int

from facejax.errors import FacejaxError


class People:
    """Photographs grouped by person."""

    def __init__(self, people: np.ndarray) -> None:
        labels, self.counts = np.unique(people, return_inverse=True, return_counts=True)[1:]
        self._order = np.argsort(labels, kind="stable")
        self._starts = np.cumsum(self.counts) - self.counts
        self._repeated = np.flatnonzero(self.counts > 1)
        if len(self.counts) < 2 or not len(self._repeated):
            raise FacejaxError("this needs at least two people, and two photographs of one of them")

    def ranks(self) -> Int[np.ndarray, " photographs"]:
        """Each photograph's place among its person's, from 0."""
        return (np.arange(len(self._order)) - np.repeat(self._starts, self.counts))[np.argsort(self._order)]

    def photographs(self, rng: np.random.Generator, count: int) -> Int[np.ndarray, " count"]:
        """People are drawn by the square root of their number of photographs, so that the famous do not crowd in."""
        weights = np.sqrt(self.counts)
        return self.one_of(rng, rng.choice(len(weights), count, p=weights / weights.sum()))

    def same_pairs(self, rng: np.random.Generator, count: int) -> Int[np.ndarray, "count 2"]:
        """Pairs of two photographs of one person."""
        people = rng.choice(self._repeated, count)
        first = rng.integers(self.counts[people])
        second = (first + rng.integers(1, self.counts[people])) % self.counts[people]
        return self._order[self._starts[people][:, None] + np.stack([first, second], 1)]

    def different_pairs(self, rng: np.random.Generator, count: int) -> Int[np.ndarray, "count 2"]:
        """Pairs of photographs of two people."""
        first = rng.integers(len(self.counts), size=count)
        second = (first + rng.integers(1, len(self.counts), count)) % len(self.counts)
        return self.one_of(rng, np.stack([first, second], 1))

    def p_by_k(
        self, rng: np.random.Generator, p: int, k: int, lookalikes: Int[np.ndarray, "people n"] | None = None
    ) -> Int[np.ndarray, " p*k"]:
        """P people with K photographs each, person after person.

        Nobody repeats while there are enough people. Someone with fewer than K photographs gives those, and more
        people fill the room; someone with one is drawn only after all the others. Given each person's
        `lookalikes`, everyone drawn brings three of them.
        """
        weights = np.where(self.counts > 1, np.sqrt(self.counts), 1e-9)
        queue = np.argsort(rng.exponential(size=len(weights)) / weights)[: p * k]
        if lookalikes is not None:
            groups = np.c_[queue, rng.permuted(lookalikes[queue], axis=1)[:, :3]].ravel()
            queue = groups[np.sort(np.unique(groups, return_index=True)[1])]
        queue = queue[: np.searchsorted(np.cumsum(np.minimum(self.counts[queue], k)), p * k) + 1]
        drawn = [self._starts[person] + rng.permutation(self.counts[person])[:k] for person in queue]
        batch = self._order[np.concatenate(drawn)][: p * k]
        missing = p * k - len(batch)
        return np.r_[batch, self.photographs(rng, missing)] if missing else batch

    def one_of(self, rng: np.random.Generator, people: np.ndarray) -> np.ndarray:
        """A random photograph of each of these people."""
        return self._order[self._starts[people] + rng.integers(self.counts[people])]


def few_of_each(labels: Int[np.ndarray, " n"], limit: int) -> np.ndarray:
    """Up to `limit` photographs: two of each person who has two, then one of everybody else, then up to ten each."""
    groups = People(labels)
    rank = groups.ranks()
    turn = np.where((groups.counts[labels] > 1) & (rank < 2), -1, rank)
    return np.sort(np.lexsort((labels, turn))[: min(limit, np.sum(rank < 10))])


def sample_classes(
    rng: np.random.Generator, labels: Int[np.ndarray, " batch"], people: int, limit: int
) -> dict[str, np.ndarray]:
    """A batch's `labels` for a softmax over at most about `limit` of the people (Partial FC, An et al. 2021).

    With more people than that, `rows` names the batch's own and random others, and `labels` count within those.
    """
    count = len(labels) * max(2, limit // len(labels))  # As many for each face, so that devices can share them out.
    if not limit or people <= count:
        return {"labels": labels}
    priority = rng.random(people)
    priority[labels] = -1
    rows = np.sort(np.argpartition(priority, count)[:count]).astype(np.int32)
    return {"labels": np.searchsorted(rows, labels).astype(np.int32), "rows": rows.reshape(len(labels), -1)}
