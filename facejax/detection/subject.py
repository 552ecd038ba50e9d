"""Which of several faces a photograph is of."""

from collections.abc import Sequence

import numpy as np

from facejax.detection.face import Face

_CLEAR = 0.75  # A detector's score.


def subject(faces: Sequence[Face], shape: tuple[int, ...]) -> Face | None:
    """The face that the photograph is plainly of, or None if that is open.

    That is the only face; or a portrait's, which covers the centre, is 0.3 as tall as the photograph is long, and
    has at least half the area of any other; or, with no other face at the centre, one with three times their area.
    Beside a clear face, one that the detector doubts counts only at the centre.
    """
    centre = np.array(shape[1::-1]) / 2
    if any(face.score >= _CLEAR for face in faces):
        faces = [face for face in faces if face.score >= _CLEAR or face.covers(centre)]
    if len(faces) < 2:
        return faces[0] if faces else None
    largest, second, *_ = sorted(faces, key=lambda face: -face.area)
    central = [face for face in faces if face.covers(centre)]
    if len(central) == 1 and max(central[0].box[2:] - central[0].box[:2]) >= 0.3 * max(shape[:2]):
        return central[0] if 2 * central[0].area >= largest.area else None
    return largest if largest.area >= 3 * second.area and central in ([], [largest]) else None


def from_left[F: Face](faces: Sequence[F]) -> list[F]:
    """In the order in which a caption would name them, and in which `--face` counts."""
    return sorted(faces, key=lambda face: face.centre[0])


def labelled_face(faces: Sequence[Face], shape: tuple[int, ...]) -> Face:
    """In a labelled set, where every photograph needs an answer: the subject, or else the most central face."""
    return subject(faces, shape) or min(faces, key=lambda face: np.hypot(*(face.box[:2] + face.box[2:] - shape[1::-1])))
