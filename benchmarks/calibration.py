"""Measure what facejax ships for its pretrained models, on one photograph of each of CelebA's people.

    python -m benchmarks.calibration CELEBA

It writes each model's statistics of poor faces into the package, and prints how close SFace's strangers come, for
`facejax/recognition/pretrained.py`.
"""

import json
import sys
from dataclasses import asdict

import numpy as np

import facejax
from facejax.data.faceset import prepare
from facejax.data.sources import open_source
from facejax.recognition.pretrained import flaws_file


def main(data):
    first_of_each = list({photo.person: photo for photo in reversed(open_source(data).photos)}.values())
    for name, photos in (("sface", first_of_each), ("dlib", first_of_each[::9])):
        model = facejax.load_model(name)
        faces = prepare(photos, model.crop)
        faces = faces[faces.found]
        flaws_file(name).write_text(json.dumps(asdict(model.measure_flaws(faces)), separators=(",", ":")) + "\n")
        if name == "sface":
            embeddings = model.embed_crops(faces)
            distances = model.pairwise(embeddings, embeddings)[np.tri(len(faces), k=-1, dtype=bool)]
            print(f"{len(faces)} people:", np.quantile(distances, 10 ** np.arange(-5, 0, 0.5)).round(4).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
