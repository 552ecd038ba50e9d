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
from facejax.io.images import ImageLike, check_output, describe, expand_folders, write_image
from facejax.progress import note
from facejax.recognition.photos import Sighting, sight


def embed(arguments: Namespace) -> int:
    if arguments.output.suffix.lower() != ".npz":
        raise FacejaxError(f"{arguments.output}: the output's name must end in .npz")
    model, paths, rows = facejax.load_model(arguments.model), expand_folders(arguments.paths), {}

    def keep(path: ImageLike, sighting: Sighting) -> None:
        note_crowd(describe(path), sighting.count)
        rows[describe(path)] = sighting.embeddings[0]

    with staged(arguments.output) as draft:
        status = each(paths, sight(paths, model, aligned=arguments.aligned), keep)
        if not rows:
            raise FacejaxError(f"no photograph could be embedded, so {arguments.output} was not written")
        draft.touch(0o600)  # Embeddings are biometric data.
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
        emit(arguments, {"path": describe(path), "faces": found}, "\n".join(lines))
        draw(arguments.draw, path, matches)

    gallery, paths = facejax.Gallery(arguments.gallery, arguments.model), expand_folders(arguments.paths)
    return each(
        paths,
        gallery.identify_each(paths, aligned=arguments.aligned, false_accept_rate=arguments.false_accept_rate),
        show,
    )


def evaluate(arguments: Namespace) -> None:
    options = {"model": arguments.model, "aligned": arguments.aligned, "seed": arguments.seed}
    if arguments.enrolled is None:
        results = facejax.evaluate(arguments.data, arguments.pairs, **options)
    else:
        results = facejax.evaluate_identification(
            arguments.data, arguments.enrolled, false_accept_rate=arguments.false_accept_rate, **options
        )
    lines = [f"{key:30}{round(value, 4)}" for key, value in results.items() if value is not None]
    emit(arguments, results, "\n".join(lines))


def calibrate(arguments: Namespace) -> None:
    if arguments.output.exists():
        raise FacejaxError(f"{arguments.output}: already exists; choose a new folder for the model")
    model = facejax.save_model(
        facejax.calibrate(arguments.data, arguments.model, aligned=arguments.aligned), arguments.output
    )
    print(f"Threshold {model.threshold:.4g}. Use it with --model {arguments.output}")


def reconstruct(arguments: Namespace) -> None:
    output = arguments.output or Path(f"{arguments.photo.stem}-reconstructed.png")
    check_output(output, [arguments.photo])
    pixels = facejax.reconstruct(
        arguments.photo, arguments.model, components=arguments.components, aligned=arguments.aligned
    )
    write_image(output, pixels)
    print(output)
