"""Scoring a model on labelled photographs, and calibrating it on them."""

import os
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from jaxtyping import Float

from facejax.data.copies import Signatures, counted_once
from facejax.data.faceset import align_labelled, face_or_whole, prepare
from facejax.data.pairs import Pairs, draw_pairs, read_pairs
from facejax.data.samplers import People
from facejax.data.sources import open_source
from facejax.data.splits import pair_list
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError, PhotoError
from facejax.progress import track
from facejax.recognition.calibration import FALSE_ACCEPT_RATE, check_rate
from facejax.recognition.embedder import Embedder
from facejax.recognition.metrics import identification_metrics, operating_point, verification_metrics
from facejax.recognition.search import nearest_people
from facejax.recognition.store import ModelLike, load_model

Embeddings = Float[np.ndarray, "n d"]


def score_pairs(model: Embedder, embeddings: Embeddings, pairs: Pairs) -> tuple[np.ndarray, dict[str, Any]]:
    """Each pair's distance, and the verification metrics."""
    blocks = np.array_split(pairs.indices, range(4096, len(pairs), 4096))
    distances = np.concatenate([model.distances(embeddings[block[:, 0]], embeddings[block[:, 1]]) for block in blocks])
    metrics = verification_metrics(distances, pairs.same, pairs.folds)
    if model.calibration:
        metrics["threshold"] = model.threshold
        metrics["accuracy_at_threshold"] = float(np.mean((distances <= model.threshold) == pairs.same))
    return distances, metrics


def score_gallery(
    model: Embedder,
    embeddings: Embeddings,
    people: np.ndarray,
    enrolled: np.ndarray,
    false_accept_rate: float = FALSE_ACCEPT_RATE,
) -> dict[str, Any]:
    """Identification metrics, with the `enrolled` rows as the gallery and all others as probes."""
    labels = np.unique(people, return_inverse=True)[1]
    ranked, distances = nearest_people(model, embeddings[~enrolled], embeddings[enrolled], labels[enrolled])
    truth = np.where(np.isin(labels, labels[enrolled]), labels, -1)[~enrolled]
    threshold = model.thresholds.gallery_threshold(int(enrolled.sum()), false_accept_rate)
    return {**identification_metrics(ranked, distances, truth, threshold), "enrolled": int(enrolled.sum())}


def evaluate(
    data: str | os.PathLike[str],
    pairs: str | os.PathLike[str] | None = None,
    model: ModelLike = None,
    *,
    aligned: bool = False,
    seed: int = 0,
    false_accept_rate: float | None = None,
) -> dict[str, Any]:
    """Verification by the LFW protocol, on a list of pairs or else on balanced pairs drawn from the data.

    No pair is dropped for being hard: among several faces the subject or else the most central one counts, and a
    photograph without a face is used whole and counted in `without_face`. An unreadable photograph is an error.
    Copies of a photograph are counted once. With a `false_accept_rate`, the result also has the true accepts and the
    threshold at that rate.
    """
    if false_accept_rate is not None:
        check_rate(false_accept_rate)
    embedder = load_model(model)
    source = open_source(data, pairs_given=bool(pairs))
    names = np.array([photo.name for photo in source.photos])
    people = np.array([photo.person for photo in source.photos])
    file, _ = pair_list(source, os.fspath(pairs) if pairs else None)
    used, tested = (read_pairs(file, names.tolist(), people.tolist()) if file else draw_pairs(people, seed)).compact()
    embeddings, signatures, without_face = _embed_all(embedder, [source.photos[index] for index in used], aligned)
    if file:
        tested = tested.without_copies(signatures, names[used])
    elif not (distinct := counted_once(signatures, names[used])).all():
        embeddings = embeddings[distinct]
        tested = draw_pairs(people[used][distinct], seed)
    distances, metrics = score_pairs(embedder, embeddings, tested)
    if false_accept_rate is not None:
        metrics |= operating_point(distances, tested.same, false_accept_rate)
    return {**metrics, "without_face": without_face}


def evaluate_identification(
    data: str | os.PathLike[str],
    enrolled: int,
    model: ModelLike = None,
    *,
    aligned: bool = False,
    seed: int = 0,
    false_accept_rate: float = FALSE_ACCEPT_RATE,
) -> dict[str, Any]:
    """Enrol the first photograph of this many people, then identify every other photograph.

    People are drawn at random, those with a second photograph first. Everybody else is a stranger.
    """
    check_rate(false_accept_rate)
    embedder = load_model(model)
    photos = open_source(data).photos
    people = np.array([photo.person for photo in photos])
    _choose_gallery(people, enrolled, seed)  # Refuse too large a gallery before the work is done.
    embeddings, signatures, without_face = _embed_all(embedder, photos, aligned)
    distinct = counted_once(signatures, [photo.name for photo in photos])
    gallery = _choose_gallery(people[distinct], enrolled, seed)
    metrics = score_gallery(embedder, embeddings[distinct], people[distinct], gallery, false_accept_rate)
    return {**metrics, "without_face": without_face}


def _choose_gallery(people: np.ndarray, enrolled: int, seed: int) -> np.ndarray:
    groups = People(people)
    if not 0 < enrolled <= len(groups.counts):
        raise FacejaxError(f"cannot enrol {enrolled} of {len(groups.counts)} people")
    queue = np.argsort(np.random.default_rng(seed).random(len(groups.counts)) + (groups.counts < 2))
    return np.isin(people, np.unique(people)[queue[:enrolled]]) & (groups.ranks() == 0)


def calibrate(data: str | os.PathLike[str], model: ModelLike = None, *, aligned: bool = False) -> Embedder:
    """The model with thresholds measured on these photographs, of people whom it was not trained on."""
    embedder = load_model(model)
    faces = prepare(open_source(data).photos, embedder.crop, aligned).report_faceless()
    return embedder.calibrated(faces[faces.found].without_copies())


def _embed_all(model: Embedder, photos: Sequence[Photo], aligned: bool) -> tuple[Embeddings, Signatures, int]:
    """Every photograph's embedding and signature, and how many had no face."""
    results = track(align_labelled(photos, model.crop, aligned), "Embedding", len(photos))
    embeddings, signatures, without_face = [], [], 0
    while chunk := list(islice(results, 256)):
        crops = []
        for result in chunk:
            if isinstance(result, PhotoError):
                raise result
            crops.append(face_or_whole(result))
            signatures.append(result.signature)
            without_face += not result.faces
        embeddings.append(model.embed_crops(np.array(crops)))
    return np.concatenate(embeddings), np.array(signatures), without_face
