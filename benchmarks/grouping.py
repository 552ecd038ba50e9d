"""How well faces group by person: python -m benchmarks.grouping DATA, or with a number, that many made-up embeddings.

Each photograph's labelled face is grouped. Then 2,000 photographs are added again, damaged in all the ways of
`benchmarks.damage`. A face that is left alone counts as a group of one.
"""

import sys
import time
from functools import partial
from itertools import cycle

import numpy as np

import facejax
from benchmarks.damage import KINDS
from benchmarks.timing import peak_gigabytes
from facejax.data.sources import open_source
from facejax.detection.subject import labelled_face
from facejax.recognition.linkage import link

DAMAGED = 2000


def scores(groups, people):
    """Precision, recall and F: over pairs, and BCubed (Bagga and Baldwin 1998), which averages them over faces."""
    groups = np.where(groups, groups, -np.arange(len(groups)))

    def others_with_same(*columns):
        _, inverse, counts = np.unique(np.rec.fromarrays(columns), return_inverse=True, return_counts=True)
        return counts[inverse] - 1

    both, grouped, alike = others_with_same(groups, people), others_with_same(groups), others_with_same(people)
    pairwise = both.sum() / grouped.sum(), both.sum() / alike.sum()
    bcubed = np.mean((both + 1) / (grouped + 1)), np.mean((both + 1) / (alike + 1))
    return {name: (p, r, 2 * p * r / (p + r)) for name, (p, r) in (("pairwise", pairwise), ("BCubed", bcubed))}


def show(title, groups, people):
    for name, (precision, recall, f) in scores(groups, people).items():
        print(f"{title}, {name}: precision {precision:.4f}, recall {recall:.4f}, F {f:.4f}")


def damaged(photo, harm, seed):
    image = facejax.read_image(photo.content())
    faces = facejax.detect(image)
    return harm(image, labelled_face(faces, image.shape).landmarks, np.random.default_rng(seed)) if faces else image


def accuracy(data):
    source = open_source(data)
    chosen = [source.photos[x] for x in np.random.default_rng(0).permutation(len(source.photos))[:DAMAGED]]
    harms = cycle(harm for kind, harm in KINDS.items() if kind != "none")
    poor = [facejax.Photo(f"damaged {n}", x.person, partial(damaged, x, next(harms), n)) for n, x in enumerate(chosen)]
    job = facejax.Evaluation(facejax.load_model(), source)
    parts = [job.embed(source.photos), job.embed(poor)]
    people = np.array([photo.person for photo in [*source.photos, *poor]])
    for title, used in (("Clean", parts[:1]), (f"With {len(poor):,} damaged faces", parts)):
        qualities = np.concatenate([part.qualities for part in used])
        groups = facejax.cluster_embeddings(np.concatenate([part.embeddings for part in used]), qualities=qualities)
        show(title, groups, people[: len(groups)])


def speed(count):
    """A family's few people with thousands of faces each, and a crowd's many with a few."""
    rng = np.random.default_rng(0)
    model = facejax.load_model()
    for title, people in (
        ("10 people", rng.integers(10, size=count)),
        ("a crowd", rng.integers(count // 5, size=count)),
    ):
        rows = rng.standard_normal((people.max() + 1, 128), np.float32)[people]
        rows += rng.uniform(0.5, 0.9, (count, 1)) * rng.standard_normal((count, 128), np.float32)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        started = time.perf_counter()
        groups = link(rows, np.ones(count), model.thresholds.rule(0.5)) + 1
        print(f"{count:,} faces of {title}: {time.perf_counter() - started:.0f} s, {peak_gigabytes():.1f} GB")
        show(title, groups, people)


if __name__ == "__main__":
    speed(int(sys.argv[1])) if sys.argv[1].isdecimal() else accuracy(sys.argv[1])
