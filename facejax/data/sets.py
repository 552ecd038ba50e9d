"""Training sets for your own code: from a folder, a named source, or images in memory."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from facejax.data.faceset import FaceSet, prepare_source
from facejax.data.sources import open_source
from facejax.data.splits import held_out
from facejax.detection.align import Crop
from facejax.detection.detectors import DetectorLike
from facejax.detection.stream import Aligned, align_photos
from facejax.detection.subject import labelled_face
from facejax.detection.templates import crop_template
from facejax.errors import FacejaxError, PhotoError
from facejax.io.folders import as_list
from facejax.io.images import Images
from facejax.progress import leave_out, track


def face_set(
    data: str | os.PathLike[str] | Images,
    people: Iterable[Any] | None = None,
    *,
    crop: Crop | str = "arcface",
    aligned: Aligned = False,
    detector: DetectorLike = None,
) -> FaceSet:
    """Labelled faces, aligned and ready for `train` and `calibrate`.

    Photographs that are unreadable, faceless or copies of another are reported and left out.

    Args:
        data: A folder with a subfolder for each person, a zip archive of one, a RecordIO set, or a source such as
            `demo` or `lfw`. Its faces stay on disk, so it may be larger than memory. Or, with `people`, images of any
            kind, which stay in memory.
        people: For each of those images, who it shows: any names or numbers.
        crop: How to cut out the faces: a `Crop`, such as a model's, or a template's name.
        aligned: True if the images are such crops already, or the name of the template that they are crops of.
        detector: `yunet` (the default), an SCRFD network's `.onnx` file, or a function from an RGB array to its faces.

    >>> pictures = np.random.default_rng(0).integers(256, size=(4, 112, 112, 3))
    >>> face_set(pictures, ["Ada", "Ada", "Bo", "Bo"], aligned=True)
    FaceSet(4 faces of 2 people, 112 × 112)
    """
    crop = crop_template(crop) if isinstance(crop, str) else crop
    if people is not None:
        return _in_memory(data, people, crop, aligned, detector).without_copies()
    if not isinstance(data, str | os.PathLike):
        raise FacejaxError("give `people` too, with a name or a number for each image")
    source = open_source(data)
    faces = prepare_source(source, crop, aligned or source.template or False, detector)
    return faces[faces.found].without_copies()


def split_by_person(faces: FaceSet, share: float = 0.2, seed: int = 0) -> tuple[FaceSet, FaceSet]:
    """The faces to train on, and those of a random `share` of the people, to calibrate or test on.

    At least 4 and at most 1,000 people are held out, all of whom have two photographs or more.
    """
    held = held_out(faces, share, seed, least=4)
    return faces[~held], faces[held]


def _in_memory(images: Images, people: Iterable[Any], crop: Crop, aligned: Aligned, detector: DetectorLike) -> FaceSet:
    listed = as_list(images)
    names = np.asarray(people if hasattr(people, "__array__") else list(people)).astype(str)
    if names.shape != (len(listed),):
        raise FacejaxError(f"there are {len(listed)} images, so `people` needs as many entries, not {names.shape}")
    crops = np.empty((len(listed), crop.height, crop.width, 3), np.uint8)
    kept: list[int] = []
    photo_names = []
    signatures = []
    results = align_photos(listed, crop, aligned=aligned, detector=detector, choose=labelled_face)
    for number, result in enumerate(track(results, "Aligning", len(listed))):
        if isinstance(result, PhotoError):
            leave_out(result)
        elif not result.faces:
            leave_out(f"{result.name}: no face found")
        else:
            crops[len(kept)] = result.crops[0]
            kept.append(number)
            photo_names.append(result.name)
            signatures.append(result.signature)
    if not kept:
        raise FacejaxError("no image has a face that could be found; if they are crops, say so with `aligned`")
    crops = crops[: len(kept)]
    return FaceSet(
        store=crops,
        rows=np.arange(len(kept)),
        numbers=np.arange(len(kept)),
        names=np.array(photo_names),
        people=names[kept],
        found=np.ones(len(kept), bool),
        signatures=np.array(signatures),
        crop=crop,
        fingerprint=hashlib.sha256(hashlib.sha256(crops.data).digest() + names[kept].tobytes()).hexdigest()[:24],
    )
