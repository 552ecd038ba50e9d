"""The list files of a widely used PyTorch DeepID: detections, labels, and pairs of two rows each.

A row is `path x1 y1 x2 y2`, five landmark x, five landmark y and, in the classify files, a label.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from facejax.data.photos import PhotoIndex
from facejax.detection.face import Face
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError
from facejax.io.atomic import write_text
from facejax.io.formats import is_image
from facejax.io.tables import Row, is_count, is_number, read_rows


def is_detection(fields: Sequence[str]) -> bool:
    """Whether a row of a table is in this format."""
    words = " ".join(fields).split()
    return len(words) >= 15 and all(map(is_number, words[-14:]))


def parse_detection(row: Row) -> tuple[str, Face, int | None]:
    """The path, which may hold spaces; the face; and the label if there is one."""
    words = row.words()
    end = max((i for i, word in enumerate(words.fields, 1) if is_image(Path(word))), default=0)
    numbers = words.numbers(end) if end else []
    if len(numbers) not in (14, 15):
        raise row.error("expected an image's path, a box, five x, five y, and perhaps a label")
    face = Face(np.array(numbers[:4]), np.reshape(numbers[4:14], (2, 5)).T, 1.0)
    if max(map(abs, numbers[:14])) > 1e6:
        raise row.error("the box and landmarks are in pixels, and these are beyond any image")
    if np.ptp(face.landmarks, axis=0).min() < 1:
        raise row.error("the landmarks do not span a face")
    return " ".join(words.fields[:end]), face, int(numbers[14]) if numbers[14:] else None


def read_detections(path: Path) -> list[tuple[str, Face, int | None]]:
    """`lfw_detect.txt`, `lfw_classify.txt` or a pair file, row by row."""
    return [parse_detection(row) for row in _detection_rows(path)]


def _detection_rows(path: Path) -> list[Row]:
    return read_rows(path, lambda fields: any(is_image(Path(word)) for word in " ".join(fields).split()))


def with_detections(photos: Sequence[Photo], path: Path) -> list[Photo]:
    """The photographs, those that the file lists carrying its faces, so that they need no detector."""
    index = PhotoIndex([photo.name for photo in photos], [photo.person for photo in photos])
    result = list(photos)
    for row in _detection_rows(path):
        name, face, _ = parse_detection(row)
        number = index.by_path(row, name)
        result[number] = replace(photos[number], face=face)
    return result


def write_detections(path: Path, photos: Sequence[Photo], labels: dict[str, int] | None = None) -> None:
    """One row for each photograph, which must carry its face. For a pair file, list each pair's two in turn."""
    lines = []
    for photo in photos:
        assert photo.face is not None
        numbers = np.rint(np.r_[photo.face.box, photo.face.landmarks.T.ravel()]).astype(int).tolist()
        fields = [photo.path or photo.name, *numbers, *([labels[photo.person]] if labels else [])]
        lines.append(_line(fields))
    write_text(path, "".join(lines))


def read_labels(path: Path) -> dict[str, int]:
    """`lfw_labels.txt`: a person and a number on each line."""
    labels = {}
    for row in read_rows(path, lambda fields: len(fields) > 1 and is_count(fields[-1])):
        if len(row.fields) < 2 or not is_count(row.fields[-1]):
            raise row.error("expected a name and a whole number")
        labels[" ".join(row.fields[:-1])] = int(row.fields[-1])
    return labels


def write_labels(path: Path, labels: dict[str, int]) -> None:
    """Write `lfw_labels.txt`."""
    write_text(path, "".join(map(_line, labels.items())))


def _line(fields: Sequence[object]) -> str:
    text = " ".join(map(str, fields))
    if len(text.splitlines()) > 1:
        raise FacejaxError(f"{fields[0]}: these lists cannot hold a name with a line break; rename it")
    return text + "\n"
