"""Following faces from frame to frame, to tell who appears when."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from facejax.detection.detectors import DetectorLike
from facejax.errors import PhotoError
from facejax.io.images import Pixels
from facejax.io.video import FRAME_RATE, read_frames
from facejax.recognition.embedder import Embedder
from facejax.recognition.photos import EmbeddedFace, EmbeddedPhoto, embed_photos
from facejax.recognition.store import ModelLike, load_model

_LONGEST_GAP = 2.0  # Seconds for which a face may be missed within one appearance.
_FARTHEST_STEP = 0.75  # Between two frames, in the face's own sizes.
_CUT = 20  # A mean change of grey level between two frames, above which the scene is another.
_AMPLE_SIZE = 112
_FRONTAL = 0.85  # See `Face.eye_ratio`.


@dataclass(frozen=True)
class Appearance:
    """A stretch of a video in which one person is seen. Times are in seconds."""

    time: float  # When they are first seen.
    end: float  # When they are last seen.
    face: EmbeddedFace  # Their clearest.
    face_time: float
    digest: bytes = field(repr=False)  # Of that frame's pixels.


@dataclass(frozen=True)
class _Track:
    appearance: Appearance
    last: EmbeddedFace
    scene: int


def appearances(
    video: str | os.PathLike[str],
    model: ModelLike = None,
    *,
    frame_rate: float = FRAME_RATE,
    detector: DetectorLike = None,
) -> Iterator[Appearance]:
    """Each appearance of anybody in a video or an animated GIF, as it ends.

    Args:
        video: The file. If it is cut short, that is reported, and what it holds is used.
        model, detector: What `load_model` takes.
        frame_rate: How many frames of each second to look at.

    Raises:
        PhotoError: None of it can be read.
    """
    embedder = load_model(model, detector=detector)
    tracks: list[_Track] = []
    scene = 0
    before = None
    for time, frame in _embedded_frames(video, embedder, frame_rate):
        scene += before is not None and np.abs(frame.signature - before).mean() > _CUT
        before = frame.signature.astype(int)
        earliest = time - _LONGEST_GAP - 1 / frame_rate
        yield from (track.appearance for track in tracks if track.appearance.end < earliest)
        tracks = [track for track in tracks if track.appearance.end >= earliest]

        faces = frame.embedded_faces()
        links = _links(embedder, tracks, faces, scene)
        for number, face in enumerate(faces):
            seen = Appearance(time, time, face, time, frame.digest)
            if number in links:
                tracks[links[number]] = _Track(_joined(tracks[links[number]].appearance, seen), face, scene)
            else:
                tracks.append(_Track(seen, face, scene))
    yield from (track.appearance for track in tracks)


def _embedded_frames(
    path: str | os.PathLike[str], model: Embedder, frame_rate: float
) -> Iterator[tuple[float, EmbeddedPhoto]]:
    times: deque[float] = deque()

    def pictures() -> Iterator[Pixels]:
        for frame in read_frames(path, frame_rate):
            times.append(frame.time)
            yield frame.pixels

    for result in embed_photos(pictures(), model, everyone=True):
        if isinstance(result, PhotoError):
            raise result
        yield times.popleft(), result


def _links(model: Embedder, tracks: list[_Track], faces: list[EmbeddedFace], scene: int) -> dict[int, int]:
    """For each face that goes on with a track, that track's number. The most alike are linked first.

    A face goes on with a track if it matches its clearest face. Or, within a scene, if it is where the last one was,
    and either matches that one or is too poor to tell from both.
    """
    if not tracks or not faces:
        return {}
    rule = model.thresholds.rule()
    to_best = _compared(model, faces, [track.appearance.face for track in tracks])
    to_last = _compared(model, faces, [track.last for track in tracks])
    stayed = np.array([[track.scene == scene and _is_near(face, track.last) for track in tracks] for face in faces])
    too_poor_to_tell = rule.undecided(*to_last) & rule.undecided(*to_best)
    possible = rule.matches(*to_best) | (stayed & (rule.matches(*to_last) | too_poor_to_tell))
    links: dict[int, int] = {}
    pairs = np.argwhere(possible)
    distances = np.minimum(to_best[0], to_last[0])[possible]
    for face, track in pairs[np.lexsort((distances, ~stayed[possible]))].tolist():
        if face not in links and track not in links.values():
            links[face] = track
    return links


def _compared(model: Embedder, faces: list[EmbeddedFace], others: list[EmbeddedFace]) -> tuple[np.ndarray, ...]:
    """The distance from each face to each other one, and their qualities, as a `Rule` takes them."""
    distances = model.pairwise(*(np.array([face.embedding for face in side]) for side in (faces, others)))
    return distances, np.array([[face.quality] for face in faces]), np.array([face.quality for face in others])


def _is_near(face: EmbeddedFace, last: EmbeddedFace) -> bool:
    return bool(np.hypot(*(face.centre - last.centre)) <= _FARTHEST_STEP * min(face.size, last.size))


def _joined(earlier: Appearance, later: Appearance) -> Appearance:
    clearest = max(earlier, later, key=lambda appearance: _clarity(appearance.face))
    return replace(clearest, time=earlier.time, end=later.end)


def _clarity(face: EmbeddedFace) -> float:
    """Highest for a face that is good, large and frontal, and that the detector is sure of."""
    return face.quality * min(1, face.size / _AMPLE_SIZE) * min(1, face.eye_ratio / _FRONTAL) * face.score
