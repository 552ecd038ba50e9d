"""Who looks like whom, by the newest weights. Random people soon become too easy to tell apart."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from facejax.data.faceset import FaceSet
from facejax.data.samplers import People
from facejax.recognition.embedder import Embedder

_NEAREST = 32  # Many, since the very nearest are often one person under two names.
_POOL = 10_000  # People are compared within random pools of this size, so that the work grows with their number.


def find_lookalikes(model: Embedder, faces: FaceSet, rng: np.random.Generator) -> Int[np.ndarray, "people nearest"]:
    """Each person's nearest people, judging by one random photograph of each."""
    people = People(faces.people)
    everyone = np.arange(len(people.counts))
    embeddings = replace(model, mirror=False).embed_crops(faces[people.one_of(rng, everyone)])
    nearest = np.empty((len(everyone), min(_NEAREST, len(everyone) - 1)), np.int32)
    for pool in np.array_split(rng.permutation(everyone), -(-len(everyone) // _POOL)):
        for block in np.array_split(pool, -(-len(pool) // 1000)):
            distances = np.where(block[:, None] == pool, np.inf, model.pairwise(embeddings[block], embeddings[pool]))
            nearest[block] = pool[np.argpartition(distances, nearest.shape[1])[:, : nearest.shape[1]]]
    return nearest
