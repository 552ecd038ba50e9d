"""Ways to measure a model on labelled photographs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from facejax.data.copies import Signatures, counted_once, find_originals
from facejax.data.faceset import align_labelled, face_or_whole
from facejax.data.pairs import Pairs, draw_pairs
from facejax.data.people import People
from facejax.data.photos import Source
from facejax.data.sources import has_own_pairs, open_source
from facejax.data.splits import pair_list
from facejax.detection.appearance import Quality
from facejax.detection.detectors import DetectorLike
from facejax.detection.photo import Photo
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError, PhotoError
from facejax.evaluation.groups import group_rates, read_groups
from facejax.evaluation.metrics import identification_metrics, operating_point, verification_metrics
from facejax.evaluation.score_files import check_outputs, write_roc, write_scores
from facejax.progress import note, track
from facejax.recognition.calibration import FALSE_ACCEPT_RATE, check_rate
from facejax.recognition.embedder import Embedder
from facejax.recognition.quality import LEAST_QUALITY
from facejax.recognition.roc import best_threshold
from facejax.recognition.search import nearest_people
from facejax.recognition.store import ModelLike, load_model
from facejax.registry import Registry

Embeddings = Float[np.ndarray, "n d"]


class Embedded(NamedTuple):
    """A set's photographs, embedded."""

    embeddings: Embeddings
    signatures: Signatures  # For finding copies.
    without_face: int
    qualities: Float[np.ndarray, " n"]  # 0 without a face.


def pair_distances(model: Embedder, embeddings: Embeddings, indices: np.ndarray) -> np.ndarray:
    """The distance for each pair of row numbers."""
    blocks = np.array_split(indices, range(4096, len(indices), 4096))
    return np.concatenate([model.distances(embeddings[block[:, 0]], embeddings[block[:, 1]]) for block in blocks])


def score_pairs(model: Embedder, embeddings: Embeddings, pairs: Pairs) -> tuple[np.ndarray, dict[str, Any]]:
    """Each pair's distance, and the verification metrics."""
    distances = pair_distances(model, embeddings, pairs.indices)
    metrics = verification_metrics(distances, pairs)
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
    qualities: Float[np.ndarray, " n"] | None = None,
) -> dict[str, Any]:
    """Identification metrics, with the `enrolled` rows as the gallery and all others as probes.

    With `qualities`, poor faces must be closer, as in a `Gallery`, but all are enrolled.
    """
    labels = np.unique(people, return_inverse=True)[1]
    rows, to_people = nearest_people(model, embeddings[~enrolled], embeddings[enrolled], labels[enrolled])
    distances = to_people[:, 0]
    truth = np.where(np.isin(labels, labels[enrolled]), labels, -1)[~enrolled]
    threshold = model.thresholds.gallery_threshold(enrolled.sum(), false_accept_rate) if model.calibration else None
    if threshold is not None and qualities is not None:
        named = model.thresholds.rule(threshold).matches(
            distances, qualities[~enrolled], qualities[enrolled][rows[:, 0]]
        )
        distances = np.where(named | (distances > threshold), distances, np.inf)
    return {
        **identification_metrics(labels[enrolled][rows], distances, truth, threshold),
        "enrolled": int(enrolled.sum()),
    }


@dataclass(frozen=True)
class Evaluation:
    """What a protocol is given: a model, a set, and the options of `evaluate`."""

    model: Embedder
    source: Source
    aligned: Aligned = False
    seed: int = 0
    pairs: str | None = None
    enrolled: int | None = None
    false_accept_rate: float | Sequence[float] | None = None
    groups: Path | None = None
    scores: Path | None = None
    roc: Path | None = None

    def embed(self, photos: Sequence[Photo]) -> Embedded:
        """Embed each photograph's labelled face or, without one, the whole image. An unreadable one is an error."""
        aligned = self.aligned or self.source.aligned
        results = track(align_labelled(photos, self.model.crop, aligned, self.model.detector), "Embedding", len(photos))
        embeddings = []
        signatures = []
        qualities = []
        without_face = 0
        while chunk := list(islice(results, 256)):
            crops = []
            appearances = []
            for result in chunk:
                if isinstance(result, PhotoError):
                    raise result
                crops.append(face_or_whole(result))
                appearances += result.appearances or [Quality(0.0, "not found")]
                signatures.append(result.signature)
                if not result.faces:
                    without_face += 1
                    note(f"{result.name}: no face found, so the whole image is used")
            embedded, judged = self.model.embed_and_judge(np.array(crops), appearances)
            embeddings.append(embedded)
            qualities += [quality.value for quality in judged]
        return Embedded(np.concatenate(embeddings), np.array(signatures), without_face, np.array(qualities))


Protocol = Callable[[Evaluation], dict[str, Any]]
PROTOCOLS: Registry[Protocol] = Registry("protocol")


def register_protocol(name: str) -> Callable[[Protocol], Protocol]:
    """A decorator for a function from an `Evaluation` to a dictionary of figures, for `evaluate --protocol NAME`."""
    return PROTOCOLS.register(name)


def evaluate(
    data: str | os.PathLike[str],
    pairs: str | os.PathLike[str] | None = None,
    model: ModelLike = None,
    *,
    aligned: Aligned = False,
    detector: DetectorLike = None,
    seed: int = 0,
    false_accept_rate: float | Sequence[float] | None = None,
    enrolled: int | None = None,
    protocol: str | None = None,
    groups: str | os.PathLike[str] | None = None,
    scores: str | os.PathLike[str] | None = None,
    roc: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Measure a model on labelled photographs.

    No photograph is dropped for being hard: among several faces the subject or else the most central one counts, and
    one without a face is used whole and counted in `without_face`. Copies of a photograph are counted once.
    `too_poor` counts the faces that could not be enrolled, and `unanswered` the pairs that `verify` would leave open.

    Args:
        data: A folder with a subfolder for each person, or a source such as `lfw`. With `pairs`, it may be flat.
            InsightFace's `.bin` files bring their own pairs.
        pairs: A list of pairs, or LFW's `view1` or `view2`. The default is View 1 for LFW, and else balanced pairs
            drawn from the data.
        model, detector: What `load_model` takes.
        aligned: True if the images are crops of the model's kind, or the name of the template that they are crops of.
        seed: For drawing pairs or people.
        false_accept_rate: Also give the true accepts and the threshold at this rate or, under
            `operating_points`, at each of several. With `enrolled`, the share of strangers that the gallery may name.
        enrolled: Measure identification instead, with this many people enrolled.
        protocol: A registered protocol. The default is `pairs`, which is LFW's, or with `enrolled`, `identification`.
        groups: A table of `name,group`, for people or photographs. Each group's false matches and misses are given.
        scores, roc: `.csv` files to write, with each pair's distance and with the points of the ROC curve.

    Returns:
        The figures by name, as fractions.
    """
    for rate in np.ravel([] if false_accept_rate is None else false_accept_rate):
        check_rate(rate)
    groups, scores, roc = (Path(file).expanduser() if file else None for file in (groups, scores, roc))
    check_outputs(
        [file for file in (scores, roc) if file], [Path(file).expanduser() for file in (pairs, groups) if file]
    )
    measure = PROTOCOLS[protocol or ("pairs" if enrolled is None else "identification")]
    embedder = load_model(model, detector=detector)
    source = open_source(data, pairs_given=bool(pairs) or (enrolled is None and has_own_pairs(data)))
    listed = os.fspath(pairs) if pairs else None
    return measure(
        Evaluation(embedder, source, aligned, seed, listed, enrolled, false_accept_rate, groups, scores, roc)
    )


def evaluate_identification(
    data: str | os.PathLike[str],
    enrolled: int,
    model: ModelLike = None,
    *,
    aligned: Aligned = False,
    seed: int = 0,
    false_accept_rate: float = FALSE_ACCEPT_RATE,
) -> dict[str, Any]:
    """Enrol the first photograph of `enrolled` people, then identify every other photograph; see `evaluate`.

    People are drawn at random, those with a second photograph first. Everybody else is a stranger.
    """
    return evaluate(
        data, None, model, aligned=aligned, seed=seed, false_accept_rate=false_accept_rate, enrolled=enrolled
    )


@register_protocol("pairs")
def _verification(job: Evaluation) -> dict[str, Any]:
    if job.enrolled is not None:
        raise FacejaxError("the pairs protocol enrols nobody; leave out the protocol, or the number enrolled")
    photos = job.source.photos
    names = np.array([photo.name for photo in photos])
    people = np.array([photo.person for photo in photos])
    read, _ = pair_list(job.source, job.pairs)
    listed = read(names.tolist(), people.tolist()) if read else None
    groups = read_groups(job.groups, names.tolist(), people.tolist()) if job.groups else None
    used, pairs = (draw_pairs(people, job.seed) if listed is None else listed).compact()
    embeddings, signatures, without_face, qualities = job.embed([photos[index] for index in used])
    if listed is not None:
        pairs = pairs.without_copies(signatures, names[used])
    elif not (distinct := counted_once(signatures, names[used])).all():
        used, embeddings, signatures, qualities = (x[distinct] for x in (used, embeddings, signatures, qualities))
        pairs = draw_pairs(people[used], job.seed)

    distances, metrics = score_pairs(job.model, embeddings, pairs)
    if isinstance(job.false_accept_rate, Sequence):
        metrics["operating_points"] = [operating_point(distances, pairs.same, rate) for rate in job.false_accept_rate]
    elif job.false_accept_rate is not None:
        metrics |= operating_point(distances, pairs.same, job.false_accept_rate)
    if job.model.calibration:
        metrics["unanswered"] = int(job.model.thresholds.rule().undecided(distances, *qualities[pairs.indices.T]).sum())
    metrics |= {"without_face": without_face, "too_poor": int(np.sum(qualities < LEAST_QUALITY))}
    if groups is not None:
        threshold = metrics.setdefault("threshold", best_threshold(distances, pairs.same))
        once = np.where(find_originals(signatures) == np.arange(len(used)), groups[used], "")  # A copy would match.
        distances_of = partial(pair_distances, job.model, embeddings)
        metrics["groups"] = group_rates(distances_of, people[used], once, threshold, job.seed)
    if job.scores:
        write_scores(job.scores, names[used], pairs, distances)
    if job.roc:
        write_roc(job.roc, pairs, distances)
    return metrics


@register_protocol("identification")
def _identification(job: Evaluation) -> dict[str, Any]:
    if job.enrolled is None or job.pairs or job.groups or job.scores or job.roc:
        raise FacejaxError("identification takes a number of people to enrol, and no pairs, groups, scores or ROC")
    rate = job.false_accept_rate or FALSE_ACCEPT_RATE
    if isinstance(rate, Sequence):
        raise FacejaxError("identification takes one false-accept rate")
    photos = job.source.photos
    people = np.array([photo.person for photo in photos])
    _choose_gallery(people, job.enrolled, job.seed)  # Refuse too large a gallery before the work is done.
    embeddings, signatures, without_face, qualities = job.embed(photos)
    distinct = counted_once(signatures, [photo.name for photo in photos])
    gallery = _choose_gallery(people[distinct], job.enrolled, job.seed)
    metrics = score_gallery(job.model, embeddings[distinct], people[distinct], gallery, rate, qualities[distinct])
    return {**metrics, "without_face": without_face, "too_poor": int(np.sum(qualities < LEAST_QUALITY))}


def _choose_gallery(people: np.ndarray, enrolled: int, seed: int) -> np.ndarray:
    groups = People(people)
    if not 0 < enrolled <= len(groups.counts):
        raise FacejaxError(f"cannot enrol {enrolled} of {len(groups.counts)} people")
    queue = np.argsort(np.random.default_rng(seed).random(len(groups.counts)) + (groups.counts < 2))
    return np.isin(people, np.unique(people)[queue[:enrolled]]) & (groups.ranks() == 0)
