"""The commands that embed and compare photographs. A command returns its exit status, or nothing for 0."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import facejax
from facejax.cli.output import each, emit, note_crowd, odds
from facejax.errors import FacejaxError
from facejax.io.atomic import staged
from facejax.io.folders import as_list
from facejax.io.images import ImageLike
from facejax.io.outputs import check_output, free_name, write_image
from facejax.progress import note, printable
from facejax.recognition.embedding_files import Row, write_embeddings
from facejax.recognition.photos import EmbeddedPhoto, embed_photos, with_face


def embed(arguments: Namespace) -> int:
    """Write each photograph's subject, or every face, to a `.npz` file."""
    if arguments.output.suffix.lower() != ".npz":
        raise FacejaxError(f"{arguments.output}: the output's name must end in .npz")
    model = facejax.load_model(arguments.model, detector=arguments.detector)
    paths = list(dict.fromkeys(as_list(arguments.paths)))
    rows: list[Row] = []

    def keep(path: ImageLike, photo: EmbeddedPhoto) -> None:
        if not arguments.all_faces:
            note_crowd(photo.name, photo.count)
        for face, embedding, quality in zip(photo.faces, photo.embeddings, photo.qualities, strict=True):
            rows.append(Row(photo.name, face, embedding, quality.value))

    photos = embed_photos(paths, model, aligned=arguments.aligned, everyone=arguments.all_faces)
    with staged(arguments.output, private=True) as draft:  # Embeddings are biometric data.
        status = each(paths, photos if arguments.all_faces else map(with_face, photos), keep)
        if status and not rows:
            raise FacejaxError(f"no photograph could be embedded, so {arguments.output} was not written")
        write_embeddings(draft, model, rows)
    note(f"Wrote {len(rows)} embeddings to {arguments.output}")
    return status


def verify(arguments: Namespace) -> int:
    """Print the verdict on two photographs. The status is 0 for one person and 1 for two, and 2 if it cannot tell."""
    paths = arguments.first, arguments.second
    options = {name: getattr(arguments, name) for name in ("aligned", "detector", "threshold")}
    verdict = facejax.verify(*paths, arguments.model, **options)
    for path, faces in zip(paths, verdict.faces, strict=True):
        note_crowd(str(path), faces)
    answer, status = {True: ("same person", 0), False: ("different people", 1), None: ("cannot tell", 2)}[verdict.same]
    grounds = verdict.reason or f"distance {verdict.distance:.4g}, threshold {verdict.threshold:.4g}"
    if verdict.same and verdict.chance is not None:
        grounds += f"; strangers come this close {odds(verdict.chance)}"
    emit(arguments, dataclasses.asdict(verdict), f"{answer} ({grounds})")
    return status


def evaluate(arguments: Namespace) -> None:
    """Print a model's figures on a labelled set."""
    options = (
        "model",
        "aligned",
        "detector",
        "seed",
        "false_accept_rate",
        "enrolled",
        "protocol",
        "groups",
        "scores",
        "roc",
    )
    results = facejax.evaluate(arguments.data, arguments.pairs, **{name: getattr(arguments, name) for name in options})
    emit(arguments, results, *_lines(results))


def _lines(figures: dict[Any, Any], indent: str = "") -> Iterator[str]:
    """A line for each figure, with those of a group or an operating point set in under its name."""
    for key, value in figures.items():
        if key == "operating_points":
            value = dict(enumerate(value, 1))
        if isinstance(value, dict):
            yield f"{indent}{key}"
            yield from _lines(value, f"{indent}  ")
        elif value is not None:
            yield f"{indent + str(key):29} {_shown(value)}"


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def reconstruct(arguments: Namespace) -> None:
    """Write a face as an Eigenfaces model sees it."""
    output = arguments.output or free_name(Path(f"{arguments.photo.stem}-reconstructed.png"))
    check_output(output, [arguments.photo])
    model = facejax.load_model(arguments.model, detector=arguments.detector)
    pixels = facejax.reconstruct(arguments.photo, model, components=arguments.components, aligned=arguments.aligned)
    write_image(output, pixels)
    print(printable(output))
