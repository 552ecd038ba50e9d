"""Eigenfaces: principal components of aligned faces, and recognition by the nearest stored face.

    python -m experiments.eigenfaces                                the demo faces, images 1-5 against 6-10
    python -m experiments.eigenfaces --config.data=photos           aligned by eye files, or else by the detector
    python -m experiments.eigenfaces --config.data=lfw              verification on LFW View 1
    python -m experiments.eigenfaces --preset celeba --config.data=CELEBA       66.1% on LFW View 2; 3 minutes

The run's folder holds the model and gallery.db. docs/results.md has run times and accuracies.
"""

from typing import Any

import numpy as np

from facejax.cli.experiment import main
from facejax.evaluation.intervals import accuracy_text, estimate
from facejax.evaluation.protocols import score_gallery, score_pairs
from facejax.progress import note
from facejax.recognition.calibration import LEAST_PEOPLE
from facejax.recognition.search import nearest
from facejax.reports.eigenfaces import write_report
from facejax.runs.config import CELEBA, DATA_KEYS, Key, crop_key
from facejax.runs.eigenfaces import GALLERY, finish_with_gallery, load_protocol
from facejax.runs.folder import Run
from facejax.training.eigenfaces import fit_eigenfaces

PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "lfw": {"data": "lfw"},
    "celeba": {**CELEBA, "validation_share": 0.03, "crop": (55, 47), "zoom": 1.25},
}
KEYS = {
    **DATA_KEYS,
    "crop": crop_key(112, 92),
    "gallery_share": Key(0.5, "the share of each person's photographs to store, in the order of their names", most=1),
    "energy": Key(0.95, "keep the components that hold this share of the variance, as 0.95 or 95", most=100),
    "components": Key(0, "above 0, keep this many, whatever their energy"),
    "equalise": Key(False, "equalise each face's histogram"),
    "mirror": Key(True, "average a face and its mirror image, which cancels much of pose and side light"),
    "distance": Key("euclidean", "how faces are compared", choices=("euclidean", "cosine")),
    "most_faces": Key(4000, "the components are fitted to at most this many faces", least=2),
}


def recipe(run: Run) -> str:
    """Fit the components, store a gallery, and identify the probes."""
    protocol = load_protocol(run)
    gallery = protocol.gallery
    probes = protocol.probes
    settings = {
        key: run.config[key] for key in ("energy", "components", "equalise", "mirror", "distance", "most_faces")
    }
    model, pca = fit_eigenfaces(protocol.train, **settings)
    if protocol.calibration.count_people() >= LEAST_PEOPLE:
        model = model.calibrated(protocol.calibration)
    else:
        note(f"The model gets no thresholds, which take {LEAST_PEOPLE} people; `facejax calibrate` can add them")
    stored = model.embed_crops(gallery)
    asked = model.embed_crops(probes)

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
    closest, _ = nearest(model, asked, stored)
    right = gallery.people[closest] == probes.people
    identification = estimate(right[known], probes.labels()[known, None])._asdict()
    results["identification"] = identification
    text = (
        f"Rank-1 accuracy {accuracy_text(identification)} on {known.sum()} probes of {identification['people']} "
        f"people, with {model.size} components"
    )
    if protocol.split:
        results |= score_pairs(model, model.embed_crops(protocol.split.test), protocol.split.pairs)[1]
        text += f"; verification {accuracy_text(results)}"

    write_report(run, model, pca, protocol, closest, results)
    finish_with_gallery(run, model, results, gallery.people, stored)
    return text


if __name__ == "__main__":
    main("eigenfaces", __doc__, KEYS, PRESETS, recipe, other_outputs=[GALLERY])
