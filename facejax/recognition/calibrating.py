"""Setting a model's thresholds on labelled photographs."""

import os

from facejax.data.faceset import FaceSet
from facejax.data.sets import face_set
from facejax.detection.detectors import DetectorLike
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError
from facejax.progress import note
from facejax.recognition.calibration import ENOUGH_PEOPLE
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import ModelLike, load_model


def calibrate(
    data: FaceSet | str | os.PathLike[str],
    model: ModelLike = None,
    *,
    aligned: Aligned = False,
    detector: DetectorLike = None,
) -> Embedder:
    """The model with thresholds measured on these photographs. Its galleries stay valid.

    It takes at least 4 people. Fewer than 100 give stricter thresholds, and never loosen any that came from more.

    Args:
        data: People whom the model was not trained on: a `FaceSet`, or a folder or source as for `face_set`.
        model, detector: What `load_model` takes.
        aligned: As for `face_set`.
    """
    embedder = load_model(model, detector=detector)
    faces = (
        data
        if isinstance(data, FaceSet)
        else face_set(data, crop=embedder.crop, aligned=aligned, detector=embedder.detector)
    )
    if faces.crop != embedder.crop:
        raise FacejaxError("the faces are not cut as this model takes them; make the set with crop=model.crop")
    calibrated = embedder.calibrated(faces)
    if faces.count_people() < ENOUGH_PEOPLE:
        note(
            f"{faces.count_people()} people give strict thresholds, which find fewer; {ENOUGH_PEOPLE} or more are best"
        )
    return calibrated
