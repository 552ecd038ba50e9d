"""Grouping a collection's faces by person, and naming the groups."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from facejax.albums.album_file import PAGE, AlbumFace, open_album
from facejax.albums.sheets import write_sheets
from facejax.albums.updating import update_album
from facejax.detection.detectors import DetectorLike
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError
from facejax.io.folders import list_media
from facejax.io.video import FRAME_RATE, check_frame_rate
from facejax.models.scorers import Cosine
from facejax.recognition.embedder import Embedder
from facejax.recognition.embedding_files import checked_embeddings, checked_qualities
from facejax.recognition.enrolling import Enrolment
from facejax.recognition.gallery import Gallery
from facejax.recognition.gallery_file import Entry, clean_name
from facejax.recognition.linkage import link
from facejax.recognition.quality import Rule
from facejax.recognition.store import ModelLike, load_model

PathLike = str | os.PathLike[str]

_LINK_RATE = 1e-5  # Groups merge within the distance at which this share of strangers' pairs match.


def cluster(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    model: ModelLike = None,
    *,
    aligned: Aligned = False,
    detector: DetectorLike = None,
    frame_rate: float = FRAME_RATE,
) -> list[AlbumFace]:
    """Group every face in these photographs and videos by person. None of them is moved or changed.

    It would sooner split one person than join two. A file that cannot be read is reported, and stops nothing.

    Args:
        paths: Files, or folders of them.
        output: A folder for `index.html`, a page of contact sheets, and for the embeddings. With the same folder,
            another call embeds only the files that are new or have changed.
        model, detector: What `load_model` takes.
        aligned: True if the images are crops of the model's kind, or the name of the template that they are crops of.
        frame_rate: How many frames of each second of a video to look at.

    Returns:
        Each face, in the order of the files, with its `path`, `box` and `group`.
    """
    embedder = load_model(model, detector=detector)
    _linking_rule(embedder)  # Refuse a model that cannot group before any work is done.
    check_frame_rate(frame_rate)
    files = list({path.resolve(): path for path in list_media(paths)}.values())
    if missing := next((path for path in files if not os.path.lexists(path)), None):  # Before any group is undone.
        raise FacejaxError(f"{missing}: no such file or folder")
    folder = Path(output).expanduser()
    with open_album(folder, create=True) as album:
        update_album(album, files, embedder, aligned, frame_rate)
        faces = [replace(face, path=path) for path in files for face in album.faces_of(path)]
        embeddings = np.reshape([face.embedding for face in faces], (-1, embedder.size))
        groups = cluster_embeddings(embeddings, embedder, qualities=[face.quality for face in faces])
        faces = [replace(face, group=group or None) for face, group in zip(faces, groups.tolist(), strict=True)]
        album.set_groups(faces)
        write_sheets(folder / PAGE, faces, album.picture, len(files))
        album.commit()
    return faces


def cluster_embeddings(
    embeddings: Float[np.ndarray, "n d"], model: ModelLike = None, *, qualities: Sequence[float] | None = None
) -> Int[np.ndarray, " n"]:
    """The group of each of a model's embeddings: from 1 for the largest, and 0 for a face that is left alone.

    Give the faces' `qualities` too, as `faces` and `facejax embed` do: an embedding alone shows only some flaws.
    """
    embedder = load_model(model)
    rule = _linking_rule(embedder)
    rows = checked_embeddings(embedder, embeddings)
    judged = np.array([quality.value for quality in embedder.judge(rows)])
    if qualities is not None:
        judged = np.minimum(judged, checked_qualities(qualities, len(rows)))
    return link(rows, judged, rule) + 1


def name_groups(
    folder: PathLike, gallery: Gallery | PathLike, names: Mapping[int, str], *, without: Iterable[PathLike] = ()
) -> Enrolment:
    """Enrol every face of these groups.

    Args:
        folder: The `output` of `cluster`.
        gallery: Where they go. A new one takes the model that grouped them.
        names: A name for each of some groups, by their numbers on the page. Several may have the same.
        without: Files whose faces are left out.
    """
    with open_album(Path(folder).expanduser()) as album:
        model_name, fingerprint = album.model()
        groups = {group: album.faces_in(group) for group in names}
    if missing := [group for group, faces in groups.items() if not faces]:
        raise FacejaxError(f"{folder} has no group {missing[0]}")
    if not isinstance(gallery, Gallery):
        gallery = Gallery(gallery, None if Path(gallery).expanduser().exists() else model_name or None)
    if gallery.model.fingerprint != fingerprint:
        raise FacejaxError(
            f"{folder} was grouped with {model_name or 'an unsaved model'}, and the gallery's model is "
            f"{gallery.model.name or 'another'}; cluster again with that one"
        )
    left_out = {Path(path).expanduser().resolve() for path in without}
    if stray := left_out - {face.path for faces in groups.values() for face in faces}:
        raise FacejaxError(f"{min(stray)} is in none of these groups")
    entries = [
        (str(face.path), Entry(clean_name(name), face.digest, face.path, face.embedding, face.quality, face.place))
        for group, name in names.items()
        for face in groups[group]
        if face.path not in left_out
    ]
    report = Enrolment()
    gallery.add_entries(entries, report)
    return report


def _linking_rule(model: Embedder) -> Rule:
    if not isinstance(model.scorer, Cosine):
        raise FacejaxError(
            f"grouping needs a model that compares by cosine, and {model.name or 'this one'} has a "
            f"{type(model.scorer).__name__} scorer; train it with --config.scorer=cosine"
        )
    return model.thresholds.rule(min(model.threshold, model.thresholds.distance_at(_LINK_RATE)))
