"""The default detector: YuNet at several sizes, with a second look at each face and more at a doubtful one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from facejax.detection.face import Face, distinct, mean_of, turned_back
from facejax.detection.yunet_network import YuNetNetwork
from facejax.io.images import Pixels

LEVELS = (256, 1024, 2560)  # YuNet knows faces of 10 to 300 pixels, so it sees a photograph at these sizes.
_GLANCE = 448  # The size at which it sees a photograph that may be on its side.
# The least score for a face of each size. Most false boxes are tiny.
_SIZES = (11, 64)
_LEAST_SCORES = (0.755, 0.575)
_MOST_GAIN = 0.1  # What a close-up may add to a score. A candidate further below its least gets none.
_LIKELY = 0.8  # Without a face that scores this, or a crowd, the photograph may be on its side.
_CROWD = 3
_SURE = 0.91  # A face that is not upright hardly ever scores this, and three upright ones in four do.
_LEAST_IF_TURNED = 0.84
_LEAST_GAIN = 0.02  # By which a face must score better turned than as it stands.
_SMALL = 32  # Below this size a face can hardly be recognised, so its landmarks get no extra work.
_LARGE = 80
_UNSEEN = 0.3  # The score of a close-up in which no face is found.
_LEANING = np.radians(12)
_SETTLED = np.radians(5)
_MOST_LOOKS = 3
_PROFILE = 0.7  # Below this ratio of the eyes' distance to their height above the mouth, the head is turned aside.


class YuNet:
    """Finds each face once, whatever its size and whichever way up it is. Threads may share one."""

    cache_key = "2"  # Raise it when detections change.

    def __init__(self) -> None:
        self._network = YuNetNetwork()

    def __call__(self, image: Pixels) -> list[Face]:
        """The faces, largest first."""
        if min(image.shape[:2]) < 16:
            return []
        faces = self._confirmed(image, self._search(image, turns=0))
        if len(faces) < _CROWD and not any(face.score >= _LIKELY for face in faces):
            faces = distinct([*faces, *self._confirmed(image, self._glances(image))])
        if faces and (turns := max(faces, key=lambda face: face.score).quarter_turns):
            faces = distinct([*faces, *self._confirmed(image, self._search(image, turns))])
        return sorted((self._steadied(image, face) for face in faces), key=lambda face: -face.area)

    def _search(self, image: Pixels, turns: int) -> Iterator[Face]:
        """Candidates at every size, in the image turned anticlockwise by this many right angles."""
        turned = np.ascontiguousarray(np.rot90(image, turns))
        for longest in _levels_for(max(image.shape)):
            yield from (turned_back(face, image.shape, turns) for face in self._network.search(turned, longest))

    def _glances(self, image: Pixels) -> Iterator[Face]:
        """Candidates for a face that fills the frame, and for large faces that are sideways or upside down."""
        yield from self._network.search(image, longest=128, margin=48)
        for turns in (1, 2, 3):
            for face in self._network.search(np.rot90(image, turns), _GLANCE, margin=16):
                yield turned_back(face, image.shape, turns)

    def _confirmed(self, image: Pixels, candidates: Iterator[Face]) -> list[Face]:
        """The candidates that a close-up bears out, each as it scores best."""
        hopeful = [face for face in candidates if face.score >= _least_for_size(face) - _MOST_GAIN]
        faces = [self._looked_at(image, face) for face in distinct(hopeful)]
        largest = max((face for face in faces if face.score >= _least_score(face)), key=lambda x: x.area, default=None)
        for number, face in enumerate(faces):
            if face.score < _SURE and (face is largest or face.size >= _LARGE):
                faces[number] = self._best_way_up(image, face)
        return distinct([face for face in faces if face.score >= _least_score(face)])

    def _looked_at(self, image: Pixels, face: Face) -> Face:
        """The face with its score and box averaged with a close-up's, and the close-up's landmarks."""
        if face.size < _SMALL and face.score >= _LIKELY and not face.quarter_turns:
            return face
        views = self._network.close_ups(image, face.landmarks, mirrors=(True,) if face.size < _SMALL else (False, True))
        if not views:
            return replace(face, score=(face.score + _UNSEEN) / 2)
        closer = mean_of(views)
        return replace(mean_of([face, closer]), landmarks=closer.landmarks)

    def _best_way_up(self, image: Pixels, face: Face) -> Face:
        """YuNet also finds a face that is upside down or tilted, but with a lower score and upright landmarks."""
        views = [
            view
            for angle in np.radians(range(45, 360, 45))
            for view in self._network.close_ups(image, face.landmarks_if_turned(angle), mirrors=(False,))
        ]
        best = max(views, key=lambda view: view.score, default=face)
        if best.score <= face.score:
            return face
        best = self._looked_at(image, best)
        return best if best.score >= max(face.score + _LEAST_GAIN, _LEAST_IF_TURNED) else face

    def _steadied(self, image: Pixels, face: Face) -> Face:
        """The face with better landmarks if it is a profile or leans. YuNet sees only a part of any lean at once."""
        if face.size < _SMALL or (face.eye_ratio >= _PROFILE and abs(face.roll) < _LEANING):
            return face
        for _ in range(_MOST_LOOKS):
            views = self._network.close_ups(image, face.landmarks, side=128)  # With more room around the face.
            before = face
            face = replace(face, landmarks=mean_of(views).landmarks) if views else face
            if abs(np.sin(face.roll - before.roll)) < _SETTLED:
                break
        return face


def _levels_for(size: int) -> tuple[int, ...]:
    """The sizes at which to see a photograph with this longer side. One that is near another would add nothing."""
    coarse, middle, fine = LEVELS
    if size <= 1.25 * coarse:
        return (coarse,)
    if size <= 1.25 * middle:
        return coarse, middle
    return (coarse, fine) if size <= 2 * middle else LEVELS


def _least_score(face: Face) -> float:
    return _LEAST_IF_TURNED if face.quarter_turns else _least_for_size(face)


def _least_for_size(face: Face) -> float:
    return float(np.interp(np.log(face.size), np.log(_SIZES), _LEAST_SCORES))
