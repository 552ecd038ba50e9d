"""The commands that fill a gallery and search it."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import facejax
from facejax.albums.album_file import PAGE
from facejax.cli.guard import complain
from facejax.cli.output import BOX, Results, draw, each, each_video, emit, frame_rate, note_crowd, odds, rounded, where
from facejax.data.photos import person_key
from facejax.errors import FacejaxError
from facejax.io.folders import list_media
from facejax.io.video import clock, is_video
from facejax.progress import note
from facejax.recognition.calibration import FALSE_ACCEPT_RATE
from facejax.recognition.enrolling import Enrolment
from facejax.recognition.naming import Match
from facejax.recognition.quality import LEAST_QUALITY


def enroll(arguments: Namespace) -> int:
    """Add photographs to a gallery, and report those that could not be used."""
    gallery = facejax.Gallery(arguments.gallery, arguments.model, detector=arguments.detector)
    options = {"face": arguments.face, "aligned": arguments.aligned}
    return _show_enrolment(arguments, gallery.enroll(arguments.paths, arguments.name, strict=False, **options))


def name(arguments: Namespace) -> int:
    """Add named groups to a gallery."""
    names = dict(arguments.names)
    if len(names) < len(arguments.names):
        raise FacejaxError("a group is named twice")
    return _show_enrolment(
        arguments, facejax.name_groups(arguments.folder, arguments.gallery, names, without=arguments.without)
    )


def _show_enrolment(arguments: Namespace, report: Enrolment) -> int:
    for path, faces in report.crowded.items():
        note_crowd(path, faces)
    for doubt in report.doubts:
        note(f"Check {doubt}")
    for problem in report.problems:
        complain(problem)
    counts = {"added": report.added, "already": report.already, "failed": len(report.problems)}
    emit(arguments, counts, "{added} added, {already} already there, {failed} failed".format(**counts))
    return 2 if report.problems else 0


def identify(arguments: Namespace) -> int:
    """Print a name, or `unknown`, for every face of a photograph and every appearance in a video."""
    gallery = facejax.Gallery(arguments.gallery, arguments.model, detector=arguments.detector)
    if arguments.person is not None:
        gallery.photos(arguments.person)  # Refuse a name that it lacks.
    paths = list_media(arguments.paths)
    rate = FALSE_ACCEPT_RATE if arguments.false_accept_rate is None else arguments.false_accept_rate
    options = {"false_accept_rate": rate, "top": arguments.top}
    ranks = _candidate_columns(min(arguments.top, len(gallery.people()))) if arguments.csv else []
    results = Results(arguments, ["path", "time", "end", "name", "distance", *BOX, "quality", "flaw", *ranks])

    def show(path: Path, matches: list[Match], **times: float) -> None:
        if arguments.person is not None:
            matches = [match for match in matches if person_key(match.name or "") == person_key(arguments.person)]
            if not matches:
                return
        source = f"{path} {clock(times['time'])}–{clock(times['end'])}" if times else str(path)
        lines = [f"{source}: {line}" for match in matches for line in _named(match)] or [f"{source}: no face found"]
        found = [dataclasses.asdict(match) | {"box": rounded(match.box)} for match in matches]
        record = {"path": str(path), **times}
        rows = [record | face | _ranked(face, ranks) for face in found] or [record]
        results.show(record | {"faces": found}, [source] if arguments.person and not arguments.top else lines, rows)
        if not times:
            draw(arguments.draw, path, matches)

    def show_video(path: Path) -> None:
        found = [
            (seen.time, seen.end, match)
            for seen, match in gallery.identify_video(path, frame_rate=frame_rate(arguments), **options)
        ]
        for time, end, match in sorted(found, key=lambda one: one[0]):
            show(path, [match], time=time, end=end)
        if not found:
            show(path, [])

    photos = [path for path in paths if not is_video(path)]
    status = each(photos, gallery.identify_each(photos, aligned=arguments.aligned, **options), show)
    return max(status, each_video(arguments, paths, show_video))


def _named(match: Match) -> Iterator[str]:
    poor = not match.name and match.quality < LEAST_QUALITY
    yield f"{match.name or 'unknown'} at {where(match.box)}" + (f" (the face is {match.flaw})" if poor else "")
    for rank, candidate in enumerate(match.candidates, 1):
        chance = f"a stranger comes this close {odds(candidate.chance)}"
        yield f"  {rank}. {candidate.name}, distance {candidate.distance:.3g}; {chance}"


def _candidate_columns(count: int) -> list[str]:
    return [f"{column}_{rank}" for rank in range(1, count + 1) for column in ("candidate", "distance", "chance")]


def _ranked(face: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """A face's candidates, side by side under these columns."""
    return dict(zip(columns, (value for candidate in face["candidates"] for value in candidate.values()), strict=False))


def cluster(arguments: Namespace) -> None:
    """Group faces by person, and say where the contact sheets are."""
    options = {"aligned": arguments.aligned, "detector": arguments.detector, "frame_rate": frame_rate(arguments)}
    faces = facejax.cluster(arguments.paths, arguments.output, arguments.model, **options)
    results = Results(arguments, ["path", "time", "end", *BOX, "group"])
    for face in faces:
        times = {} if face.time is None else {"time": face.time, "end": face.end}
        record = {"path": str(face.path), **times, "box": rounded(face.box), "group": face.group}
        results.show(record, [], [record])
    alone = sum(face.group is None for face in faces)
    groups = max((face.group or 0 for face in faces), default=0)
    note(f"{len(faces) - alone} faces in {groups} groups, and {alone} left alone. See {arguments.output / PAGE}")


def reembed(arguments: Namespace) -> int:
    """Move a gallery to another model, and list the faces that could not come along."""
    options = {"aligned": arguments.aligned, "detector": arguments.detector}
    report = facejax.reembed(arguments.gallery, arguments.output, arguments.model, **options)
    left = [{"name": name, "reason": reason} for name, reason in report.left_behind]
    lines = ["Left behind: {name}: {reason}".format(**face) for face in left]
    total = f"{report.moved} faces moved to {arguments.output}, {len(left)} left behind"
    emit(arguments, {"moved": report.moved, "left_behind": left}, *lines, total)
    return 2 if left else 0
