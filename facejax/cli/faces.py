"""What each recognition command calls and prints. A command returns its exit status, or nothing for 0."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import facejax
from facejax.cli.guard import complain
from facejax.cli.output import draw, each, emit, note_crowd, rounded, where
from facejax.errors import FacejaxError
from facejax.io.atomic import staged
from facejax.io.folders import as_list
from facejax.io.images import ImageLike, describe
from facejax.io.outputs import check_output, free_name, write_image
from facejax.progress import note, printable
from facejax.recognition.calibration import FALSE_ACCEPT_RATE
from facejax.recognition.photos import EmbeddedPhoto, embed_photos, with_face


def embed(arguments: Namespace) -> int:
    if arguments.output.suffix.lower() != ".npz":
        raise FacejaxError(f"{arguments.output}: the output's name must end in .npz")
    model, paths, rows = facejax.load_model(arguments.model), as_list(arguments.paths), {}

    def keep(path: ImageLike, photo: EmbeddedPhoto) -> None:
        note_crowd(describe(path), photo.count)
        rows[describe(path)] = photo.embeddings[0]

    with staged(arguments.output, private=True) as draft:  # Embeddings are biometric data.
        status = each(paths, map(with_face, embed_photos(paths, model, aligned=arguments.aligned)), keep)
        if not rows:
            raise FacejaxError(f"no photograph could be embedded, so {arguments.output} was not written")
        with draft.open("wb") as file:
            np.savez(file, paths=list(rows), embeddings=list(rows.values()), model=model.fingerprint)
    note(f"Wrote {len(rows)} embeddings to {arguments.output}")
    return status


def verify(arguments: Namespace) -> int:
    paths = arguments.first, arguments.second
    verdict = facejax.verify(*paths, arguments.model, aligned=arguments.aligned, threshold=arguments.threshold)
    for path, faces in zip(paths, verdict.faces, strict=True):
        note_crowd(str(path), faces)
    text = (
        f"{'same person' if verdict else 'different people'} (distance {verdict.distance:.4g}, threshold "
        f"{verdict.threshold:.4g})"
    )
    emit(arguments, dataclasses.asdict(verdict), text)
    return 0 if verdict else 1


def enroll(arguments: Namespace) -> int:
    gallery = facejax.Gallery(arguments.gallery, arguments.model)
    report = gallery.enroll(arguments.paths, arguments.name, aligned=arguments.aligned, strict=False)
    for path, faces in report.crowded.items():
        note_crowd(path, faces)
    for problem in report.problems:
        complain(problem)
    counts = {"added": report.added, "already": report.already, "failed": len(report.problems)}
    emit(arguments, counts, "{added} added, {already} already there, {failed} failed".format(**counts))
    return 2 if report.problems else 0


def identify(arguments: Namespace) -> int:
    def show(path: ImageLike, matches: list[Any]) -> None:
        found = [{"name": match.name, "distance": match.distance, "box": rounded(match.box)} for match in matches]
        lines = [f"{describe(path)}: {match.name or 'unknown'} at {where(match.box)}" for match in matches]
        emit(arguments, {"path": describe(path), "faces": found}, *lines)
        draw(arguments.draw, path, matches)

    gallery, paths = facejax.Gallery(arguments.gallery, arguments.model), as_list(arguments.paths)
    return each(
        paths, gallery.identify_each(paths, aligned=arguments.aligned, false_accept_rate=_rate(arguments)), show
    )


def _rate(arguments: Namespace) -> float:
    return FALSE_ACCEPT_RATE if arguments.false_accept_rate is None else arguments.false_accept_rate


def evaluate(arguments: Namespace) -> None:
    options = {"model": arguments.model, "aligned": arguments.aligned, "seed": arguments.seed}
    if arguments.enrolled is None:
        results = facejax.evaluate(
            arguments.data, arguments.pairs, false_accept_rate=arguments.false_accept_rate, **options
        )
    else:
        results = facejax.evaluate_identification(
            arguments.data, arguments.enrolled, false_accept_rate=_rate(arguments), **options
        )
    lines = [
        f"{key:30}{value if key == 'false_accept_rate' else round(value, 4)}"
        for key, value in results.items()
        if value is not None
    ]
    emit(arguments, results, *lines)


def calibrate(arguments: Namespace) -> None:
    if arguments.output.exists():
        raise FacejaxError(f"{arguments.output}: already exists; choose a new folder for the model")
    model = facejax.save_model(
        facejax.calibrate(arguments.data, arguments.model, aligned=arguments.aligned), arguments.output
    )
    print(f"Threshold {model.threshold:.4g}. Use it with --model {printable(arguments.output)}")


def reconstruct(arguments: Namespace) -> None:
    output = arguments.output or free_name(Path(f"{arguments.photo.stem}-reconstructed.png"))
    check_output(output, [arguments.photo])
    pixels = facejax.reconstruct(
        arguments.photo, arguments.model, components=arguments.components, aligned=arguments.aligned
    )
    write_image(output, pixels)
    print(printable(output))
