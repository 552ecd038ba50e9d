"""Which photographs make a batch. A draw depends only on its generator and its plan, so a run can resume anywhere."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from facejax.data.faceset import FaceSet
from facejax.data.people import People
from facejax.errors import FacejaxError
from facejax.losses.triplet import mine_triplets
from facejax.recognition.embedder import Embedder

Indices = Int[np.ndarray, " batch"]

_NEAREST = 32  # Many, since the very nearest are often one person under two names.
_POOL = 10_000  # People are compared within random pools of this size, so that the work grows with their number.


class Sampler:
    """Draws batches. Subclass it as a frozen dataclass, whose fields are the settings. Only `draw` is required."""

    @property
    def plan_every(self) -> int:
        """The steps between calls of `plan`; 0 if it has none."""
        return 0

    def plan(self, rng: np.random.Generator, model: Embedder, faces: FaceSet) -> Any:
        """Arrays for `draw`, made with the newest weights and always of the same shapes."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, people: People, plan: Any) -> Indices:
        """The photographs of one batch, always as many."""
        raise NotImplementedError


@dataclass(frozen=True)
class PhotoSampler(Sampler):
    """Single photographs, for a softmax.

    Attributes:
        batch_size: How many.
        balanced: Draw people by the square root of their number of photographs. Else every photograph is as likely.
    """

    batch_size: int = 64
    balanced: bool = True

    def draw(self, rng: np.random.Generator, people: People, plan: Any) -> Indices:
        """`batch_size` photographs."""
        if not self.balanced:
            return rng.integers(people.counts.sum(), size=self.batch_size)
        return people.photographs(rng, self.batch_size)


@dataclass(frozen=True)
class PairSampler(Sampler):
    """Two photographs of each person drawn, for DeepID2's similarity loss."""

    pairs: int = 32

    def draw(self, rng: np.random.Generator, people: People, plan: Any) -> Indices:
        """Twice `pairs` photographs, pair after pair."""
        return people.same_pairs(rng, self.pairs).ravel()


@dataclass(frozen=True)
class PeopleSampler(Sampler):
    """P people with K photographs each, for losses that compare faces (Hermans et al. 2017).

    Attributes:
        people: P.
        photographs: K.
        lookalikes_every: Above 0, everyone drawn brings three people who look like them, found anew every this many
            steps. Random people soon become too easy to tell apart.
    """

    people: int = 16
    photographs: int = 4
    lookalikes_every: int = 0

    def __post_init__(self) -> None:
        if min(self.people, self.photographs) < 2:
            raise FacejaxError("a batch needs at least 2 people and 2 photographs of each")

    @property
    def plan_every(self) -> int:
        """`lookalikes_every`."""
        return self.lookalikes_every

    def plan(self, rng: np.random.Generator, model: Embedder, faces: FaceSet) -> Int[np.ndarray, "people nearest"]:
        """Each person's nearest people, judging by one random photograph of each."""
        people = People(faces.people)
        everyone = np.arange(len(people.counts))
        embeddings = replace(model, mirror=False).embed_crops(faces[people.one_of(rng, everyone)])
        count = min(_NEAREST, len(everyone) - 1)
        nearest = np.empty((len(everyone), count), np.int32)
        for pool in np.array_split(rng.permutation(everyone), math.ceil(len(everyone) / _POOL)):
            for block in np.array_split(pool, math.ceil(len(pool) / 1000)):
                distances = model.pairwise(embeddings[block], embeddings[pool])
                distances[block[:, None] == pool] = np.inf  # Nobody is their own look-alike.
                nearest[block] = pool[np.argpartition(distances, count)[:, :count]]
        return nearest

    def draw(self, rng: np.random.Generator, people: People, plan: Any) -> Indices:
        """P × K photographs, person after person."""
        return people.p_by_k(rng, self.people, self.photographs, plan if self.lookalikes_every else None)


@dataclass(frozen=True)
class OfflineTriplets(Sampler):
    """Semi-hard triplets mined from a sample of the data now and then, for `TripletLoss("offline")`.

    Attributes:
        triplets: How many make a batch.
        every: The steps between minings.
        people, photographs: The sample has this many people, with this many photographs each.
    """

    triplets: int = 21
    every: int = 50
    people: int = 150
    photographs: int = 4

    @property
    def plan_every(self) -> int:
        """`every`."""
        return self.every

    def plan(self, rng: np.random.Generator, model: Embedder, faces: FaceSet) -> Int[np.ndarray, "sample 3"]:
        """A triplet for each photograph of the sample."""
        people = People(faces.people)
        sample = people.p_by_k(rng, min(self.people, len(people.counts)), self.photographs)
        embeddings = replace(model, mirror=False).embed_crops(faces.pixels(sample))
        key = jax.random.key(rng.integers(2**31))
        anchors, positives, negatives, valid = mine_triplets(embeddings, faces.labels()[sample], "semihard", key=key)
        triplets = np.stack([anchors, positives, negatives], 1)[np.asarray(valid)]
        return np.resize(sample[triplets], (len(sample), 3)).astype(np.int32)

    def draw(self, rng: np.random.Generator, people: People, plan: Any) -> Indices:
        """Anchor, positive, negative, and so on."""
        return plan[rng.integers(len(plan), size=self.triplets)].ravel()
