"""Thresholds from few people, tried on other people: python -m benchmarks.few_people LFW [MODEL...]

Without a model, SFace and dlib lose their thresholds and are calibrated on 20 draws of View 1's training people. A
model that is named is tried as it is. The trial enrols 50 and 500 of View 1's test people, and asks about the others.
"""

import sys
from dataclasses import replace

import numpy as np

import facejax
from facejax.data.people import People
from facejax.data.sources import open_source
from facejax.evaluation.protocols import score_gallery

DRAWS = 20


def trial(model, embeddings, faces, enrolled):
    """The shares of strangers named and of enrolled people's other photographs found."""
    people = People(faces.labels())
    order = np.argsort(np.random.default_rng(0).random(len(people.counts)) + (people.counts < 2))
    gallery = np.isin(faces.labels(), order[:enrolled]) & (people.ranks() == 0)
    figures = score_gallery(model, embeddings, faces.people, gallery)
    return figures["strangers_named"], figures["found"]


def report(title, models, embeddings, faces):
    for enrolled in (50, 500):
        named, found = np.transpose([trial(model, embeddings, faces, enrolled) for model in models])
        print(
            f"{title}, {enrolled} stored: {named.mean():.2%} named, at most {named.max():.2%}; {found.mean():.0%} found"
        )


def main(data, *names):
    _, test_people = open_source(data).views["view1"]()
    for name in names or ("sface", "dlib"):
        model = facejax.load_model(name)
        faces = facejax.face_set(data, crop=model.crop)
        is_test = np.isin(faces.people, list(test_people))
        test = faces[is_test & (People(faces.labels()).ranks() < 3)]
        embeddings = model.embed_crops(test)
        if names:
            report(name, [model], embeddings, test)
            continue
        pool = faces[~is_test & (People(faces.labels()).ranks() < 5)].photographed(2)
        for count in (3, 4, 10, 30):
            rng = np.random.default_rng(count)
            draws = [rng.choice(np.unique(pool.people), count, replace=False) for _ in range(DRAWS)]
            try:
                models = [replace(model, calibration=None).calibrated(pool[np.isin(pool.people, one)]) for one in draws]
            except facejax.FacejaxError as error:
                print(f"{name}, {count} people: {error}")
            else:
                report(f"{name}, {count} people", models, embeddings, test)


if __name__ == "__main__":
    main(*sys.argv[1:])
