"""Eigenfaces: principal components of aligned faces, and recognition by the nearest stored face.

    python -m experiments.eigenfaces                                the demo faces, images 1-5 against 6-10
    python -m experiments.eigenfaces --config.data=photos           aligned by eye files, or else by the detector
    python -m experiments.eigenfaces --config.data=lfw              verification on LFW View 1
    python -m experiments.eigenfaces --preset celeba --config.data=CELEBA       66.1% on LFW View 2; 3 minutes

The run's folder holds the model and gallery.db. docs/results.md has run times and accuracies.
"""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.recognition.evaluation import score_gallery, score_pairs
from facejax.recognition.gallery import Gallery
from facejax.recognition.search import nearest
from facejax.reports.eigenfaces import write_report
from facejax.training.eigenfaces import fit_eigenfaces, load_protocol
from facejax.training.run import CELEBA, Run, configure, data_config

PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "lfw": {"data": "lfw"},
    "celeba": {**CELEBA, "validation_share": 0.03, "crop": (55, 47), "zoom": 1.25},
}


def get_config(preset: str = "default") -> ConfigDict:
    defaults = {
        **data_config(),
        "crop": (112, 92),
        "gallery_share": 0.5,  # Of each person's photographs, in the order of their names.
        "energy": 0.95,
        "components": 0,  # Above 0, this many, whatever their energy.
        "equalise": False,
        "mirror": True,  # Compare the mean of a face and its mirror image, which cancels much of pose and side light.
        "distance": "euclidean",  # Or cosine.
        "most_faces": 4000,
    }
    return configure(defaults, PRESETS[preset])


def recipe(run: Run) -> str:
    protocol = load_protocol(run)
    gallery, probes = protocol.gallery, protocol.probes
    settings = {
        key: run.config[key] for key in ("energy", "components", "equalise", "mirror", "distance", "most_faces")
    }
    model, pca = fit_eigenfaces(protocol.train, **settings)
    model = model.calibrated(protocol.calibration)
    stored, asked = model.embed_crops(gallery), model.embed_crops(probes)

    people = np.r_[gallery.people, probes.people]
    ranks = score_gallery(model, np.r_[stored, asked], people, np.arange(len(people)) < len(gallery))
    results: dict[str, Any] = {
        "accuracy": ranks["rank_1"],
        **{key: ranks[key] for key in ("rank_1", "rank_5", "rank_10")},
    }
    results |= {
        "components": model.size,
        "energy": pca.variances.sum() / pca.total_variance,
        "rank_1_by_components": {},
    }
    known = np.isin(probes.people, gallery.people)
    for count in np.unique(np.geomspace(1, model.size, 12).round().astype(int)).tolist():
        rows, _ = nearest(model, *(model.project(x * (np.arange(model.size) < count)) for x in (asked, stored)))
        results["rank_1_by_components"][count] = float(np.mean((gallery.people[rows] == probes.people)[known]))
    text = f"Rank-1 accuracy {results['rank_1']:.2%} on {known.sum()} probes, with {model.size} components"
    if protocol.split:
        results |= score_pairs(model, model.embed_crops(protocol.split.test), protocol.split.pairs)[1]
        text += f"; verification {results['accuracy']:.2%} ± {results['standard_error']:.2%}"

    write_report(run, model, pca, protocol, (stored, asked), results)
    Gallery(run.folder / "gallery.db", run.finish(model, results)).add_embeddings(gallery.people.tolist(), stored)
    return text


if __name__ == "__main__":
    main("eigenfaces", __doc__, get_config, PRESETS, recipe)
