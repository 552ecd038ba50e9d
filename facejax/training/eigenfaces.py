"""Fitting Eigenfaces, and the faces that it is fitted and tested on."""

from dataclasses import dataclass

import jax
import numpy as np

from facejax.data.faceset import FaceSet
from facejax.data.photos import eye_file
from facejax.data.samplers import People
from facejax.data.splits import Split
from facejax.errors import FacejaxError
from facejax.models.eigenfaces import Eigenfaces, face_vectors
from facejax.models.scorers import Cosine, Euclidean
from facejax.ops.pca import Components, principal_components
from facejax.recognition.embedder import Embedder
from facejax.training.run import Run, configured_crop, load_split, open_sources, prepare_source

_SCORERS = {"euclidean": Euclidean, "cosine": Cosine}


@dataclass(frozen=True)
class Protocol:
    train: FaceSet
    gallery: FaceSet
    probes: FaceSet
    calibration: FaceSet
    split: Split | None = None  # With a list of pairs: people held out for verification.


def load_protocol(run: Run) -> Protocol:
    """The classic test: store each person's first photographs and identify the rest, or those of `eval_data`.

    With a list of pairs, the components come from other people, and the pairs' people are verified and identified.
    """
    config, (source, other) = run.config, open_sources(run.config)
    has_eyes = any(eye_file(photo.path) for photo in source.photos)
    precut = config.aligned or (not has_eyes and source.is_precut())
    crop = configured_crop(config, precut, by_eyes=not precut)
    if config.pairs or (other or source).views:
        split = load_split(run, crop, (source, other))
        return Protocol(split.train, *_halves(split.test, config.gallery_share), split.validation, split)
    faces = prepare_source(source, crop, config.aligned, config.detections)
    gallery, probes = (
        (faces[faces.found], prepare_source(other, crop, config.aligned, ""))
        if other
        else _halves(faces, config.gallery_share)
    )
    if not np.isin(probes.people, gallery.people).any():
        raise FacejaxError("nobody in eval_data is in data, so nobody can be identified; give pairs to verify instead")
    run.depends_on(data=faces.fingerprint, eval_data=probes.fingerprint)
    # Faces that the components were fitted to lie farther apart than new ones, so new ones set the thresholds.
    return Protocol(gallery, gallery, probes, probes if len(probes) > probes.count_people() > 1 else faces)


def _halves(faces: FaceSet, share: float) -> tuple[FaceSet, FaceSet]:
    faces = faces[faces.found]
    people = People(faces.people)
    first = people.ranks() < np.maximum(1, np.floor(share * people.counts + 1e-9))[faces.labels()]
    if first.all():
        raise FacejaxError("no photograph is left to test on; lower gallery_share, or give eval_data")
    return faces[first], faces[~first]


def fit_eigenfaces(
    faces: FaceSet,
    *,
    energy: float = 0.95,
    components: int = 0,
    equalise: bool = False,
    mirror: bool = True,
    distance: str = "euclidean",
    most_faces: int = 4000,
) -> tuple[Embedder, Components]:
    """The model, not yet calibrated, from at most `most_faces` faces spread evenly over the set."""
    if distance not in _SCORERS:
        raise FacejaxError(f"distance is {' or '.join(_SCORERS)}, not {distance!r}")
    sample = np.linspace(0, len(faces) - 1, min(len(faces), max(2, most_faces))).round().astype(int)
    vectors = jax.jit(face_vectors, static_argnums=1)(faces.pixels(sample), equalise)
    pca = principal_components(vectors, energy=energy, count=components or None)
    variables = {"network": {"params": {"mean": pca.mean, "axes": pca.axes}}, "scorer": {}}
    return Embedder(
        Eigenfaces(vectors.shape[1], len(pca.axes), equalise), variables, faces.crop, _SCORERS[distance](), mirror
    ), pca
