"""The faces that an Eigenfaces run is fitted and tested on, and what it stores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from facejax.data.faceset import FaceSet, prepare_source
from facejax.data.people import People
from facejax.data.splits import Split
from facejax.detection.photo import eye_file
from facejax.errors import FacejaxError
from facejax.recognition.embedder import Embedder
from facejax.recognition.gallery import Gallery
from facejax.recognition.gallery_file import GalleryFile
from facejax.runs.data import (
    aligned_as,
    configured_crop,
    detector_of,
    faces_of,
    framing_of,
    load_split,
    open_sources,
)
from facejax.runs.folder import Run

GALLERY = "gallery.db"


@dataclass(frozen=True)
class Protocol:
    """The faces to fit the components to, to store, to identify, and to set the thresholds on."""

    train: FaceSet
    gallery: FaceSet
    probes: FaceSet
    calibration: FaceSet
    split: Split | None = None  # With a list of pairs: people held out for verification.


def load_protocol(run: Run) -> Protocol:
    """The classic test: store each person's first photographs and identify the rest, or those of `eval_data`.

    With a list of pairs, the components come from other people, and the pairs' people are verified and identified.
    """
    config = run.config
    source, other = open_sources(run.config)
    has_eyes = any(eye_file(photo.path) for photo in source.photos)
    framing = None if has_eyes and not aligned_as(config) else framing_of(run, source)
    crop = configured_crop(config, framing, by_eyes=True)
    if config.pairs or (other or source).views:
        split = load_split(run, crop, (source, other))
        return Protocol(
            split.train,
            *_halves(split.test[split.test.found].without_copies(), config.gallery_share),
            split.validation,
            split,
        )
    faces = faces_of(run, source, crop)
    faces = faces[faces.found] if run.format == 1 else faces[faces.found].without_copies()
    if other:
        gallery = faces
        probes = prepare_source(other, crop, aligned_as(config), detector_of(run)).without_copies(of=faces)
    else:
        gallery, probes = _halves(faces, config.gallery_share)
    if not np.isin(probes.people, gallery.people).any():
        raise FacejaxError("nobody in eval_data is in data, so nobody can be identified; give pairs to verify instead")
    run.depends_on(data=faces.fingerprint, eval_data=probes.fingerprint)
    # Faces that the components were fitted to lie farther apart than new ones, so new ones set the thresholds.
    return Protocol(gallery, gallery, probes, probes if len(probes) > probes.count_people() > 1 else faces)


def _halves(faces: FaceSet, share: float) -> tuple[FaceSet, FaceSet]:
    people = People(faces.people)
    first = people.ranks() < np.maximum(1, np.floor(share * people.counts + 1e-9))[faces.labels()]
    if first.all():
        raise FacejaxError("no photograph is left to test on; lower gallery_share, or give eval_data")
    return faces[first], faces[~first]


def finish_with_gallery(
    run: Run, model: Embedder, results: dict[str, Any], people: np.ndarray, embeddings: np.ndarray
) -> None:
    """Store the model and a gallery of these embeddings.

    A gallery that is there already is the user's, who may have enrolled or forgotten people. It stays as it is, and
    so does the model that it belongs to.
    """
    if GalleryFile(run.folder / GALLERY).header() and (run.folder / "model").exists():
        run.write_results(results)
        return
    saved = run.finish(model, results)
    if not GalleryFile(run.folder / GALLERY).header():
        distinct = np.sort(np.unique(embeddings, axis=0, return_index=True)[1])
        Gallery(run.folder / GALLERY, saved).add_embeddings(people[distinct].tolist(), embeddings[distinct])
