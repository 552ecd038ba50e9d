"""Whether the chances that `verify` and `identify --top` state are right: python -m benchmarks.chances LFW [MODEL]

It takes one photograph of each person. Among strangers, a chance of 1 in 100 or less should come up 1 time in 100.
"""

import sys

import numpy as np

import facejax
from facejax.data.sources import open_source
from facejax.detection.appearance import Quality
from facejax.recognition.gallery_file import Faces
from facejax.recognition.naming import name_faces

STATED = np.array([0.1, 0.01, 0.001])
GALLERIES = {10: 40, 100: 20, 1000: 10}  # How many are drawn, of each size.


def show(title, chances):
    observed = np.mean(np.reshape(chances, (-1, 1)) <= STATED, 0)
    print(f"| {title} |", " | ".join(f"1 in {1 / share:,.0f}" for share in observed), "|", flush=True)


def main(data, name="sface"):
    model = facejax.load_model(name)
    source = open_source(data)
    one_of_each = list({photo.person: photo for photo in source.photos}.values())
    embeddings, _, _, qualities = facejax.Evaluation(model, source).embed(one_of_each)
    print("| Stated | 1 in 10 | 1 in 100 | 1 in 1,000 |")
    first, second = np.triu_indices(len(embeddings), 1)
    distances = model.pairwise(embeddings, embeddings)[first, second]
    show("A pair", model.thresholds.chance(distances, qualities[first], qualities[second]))
    rng = np.random.default_rng(0)
    for size, draws in GALLERIES.items():
        chances = []
        for _ in range(draws):
            enrolled, strangers = np.split(rng.permutation(len(embeddings)), [size])
            stored = Faces([str(row) for row in enrolled], embeddings[enrolled], qualities[enrolled])
            judged = [Quality(quality) for quality in qualities[strangers]]
            matches = name_faces(model, stored, embeddings[strangers], judged, 0.01, top=1)
            chances += [match.candidates[0].chance for match in matches]
        show(f"A gallery of {size:,}", chances)


if __name__ == "__main__":
    main(*sys.argv[1:])
