"""The one way from images to aligned faces. Recognition, evaluation and training all read through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from facejax.detection.align import Crop, align, moved, resize, resized_landmarks, similarity
from facejax.detection.appearance import Quality, appearance, worst
from facejax.detection.detectors import DetectorLike, load_detector
from facejax.detection.face import Detector, Face
from facejax.detection.framing import check_framing, undistorted
from facejax.detection.photo import Photo, digest, eye_file, read_eyes
from facejax.detection.subject import subject
from facejax.detection.templates import crop_template, same_framing
from facejax.errors import PhotoError
from facejax.io.images import ImageLike, Pixels, describe, path_of, read_image
from facejax.io.parallel import map_photos

Aligned = bool | str  # The images are crops already: True if of the kind that is wanted, or else their template's name.
Choice = Callable[[Sequence[Face], tuple[int, ...]], Face | None]

SIGNATURE_SIDE = 16
_THUMBNAIL = 128
_DISTRUSTED = 0.8  # A quality.
_FILLS_FRAME = 0.6  # A face's box spans over 0.7 of an ORL or ArcFace crop, and under 0.55 of an LFW photograph.


@dataclass(frozen=True, eq=False)
class AlignedPhoto:
    """What one photograph shows. Without a face, `faces` and `crops` are empty."""

    name: str  # For messages.
    path: Path | None
    count: int  # Faces found, which may be more than were chosen.
    subject: Face | None  # The one that the photograph is plainly of.
    faces: list[Face]
    crops: UInt8[np.ndarray, "faces height width 3"]
    appearances: list[Quality]  # Each face's quality, as far as its pixels show it.
    whole: Pixels | None  # Without a face, the whole image at the crop's size, for work that may drop nothing.
    digest: bytes  # Of its pixels.
    signature: UInt8[np.ndarray, "16 16"]  # A tiny grey version, which a resized or recompressed copy shares.


def align_photos(
    images: Iterable[ImageLike | Photo],
    crop: Crop,
    *,
    aligned: Aligned = False,
    detector: DetectorLike = None,
    choose: Choice | None = None,
    check_crops: bool = False,
) -> Iterator[AlignedPhoto | PhotoError]:
    """Read each image, find its faces and cut them out, on all cores.

    Args:
        images: Any iterable, even an endless one. It is read a little ahead.
        crop: Where the landmarks belong in the result.
        aligned: True if the images are such crops already, or the name of the template that they are crops of.
        detector: `yunet` (the default), an SCRFD network's `.onnx` file, or a function from an RGB array to its faces.
        choose: Picks one of several faces, or None, given the image's shape. By default all are kept.
        check_crops: With `aligned=True`, refuse an image that is plainly framed otherwise. A thumbnail of other
            proportions, such as ORL's, counts as a poor face instead.

    Yields:
        A result for each image, in order. One that cannot be read yields its error and stops nothing.
    """
    template = crop_template(aligned) if aligned and isinstance(aligned, str) else None
    detect = load_detector(detector)

    def align_photo(numbered: tuple[int, ImageLike | Photo]) -> AlignedPhoto:
        photo = _as_photo(*numbered)
        name = str(photo.path or photo.name)
        image = read_image(photo.content(), name)
        stretch = undistorted(image, template or crop) if aligned else Quality(1.0)
        if aligned and not template and check_crops and not (is_thumbnail(image) and stretch.value < _DISTRUSTED):
            check_framing(image, name, crop, detect)
        found = None if aligned and not template else _find_faces(image, photo, crop, template, detect)
        if found is None:
            found = faces = [_whole_image_as_face(image, crop)]
            crops = [resize(image, crop.height, crop.width)]
        else:
            faces = _chosen(found, image.shape, choose)
            crops = [align(image, face.landmarks, crop) for face in faces]
        return AlignedPhoto(
            name=name,
            path=photo.path,
            count=len(found),
            subject=subject(found, image.shape),
            faces=faces,
            crops=np.array(crops, np.uint8).reshape(-1, crop.height, crop.width, 3),
            appearances=[worst(appearance(image, face.landmarks), stretch) for face in faces],
            whole=None if faces else resize(image, crop.height, crop.width),
            digest=digest(image),
            signature=signature(crops[0] if photo.face else image),  # A list may name several faces in one image.
        )

    return map_photos(align_photo, enumerate(images, 1))


def is_thumbnail(image: Pixels) -> bool:
    """Whether it is as small as ready-made crops usually are."""
    return max(image.shape) <= _THUMBNAIL


def shows_whole_scene(image: Pixels, faces: Sequence[Face]) -> bool:
    """Whether the image has faces, and all are too small for it to be a crop of one."""
    spans = [np.max((face.box[2:] - face.box[:2]) / image.shape[1::-1]) for face in faces]
    return bool(spans) and max(spans) < _FILLS_FRAME


def signature(image: Pixels) -> UInt8[np.ndarray, "16 16"]:
    """The mean brightness in each cell of a 16 × 16 grid."""
    step = max(1, min(image.shape[:2]) // 512)  # A sample of a large image has the same means.
    grey = cv2.cvtColor(image[::step, ::step], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIGNATURE_SIDE, SIGNATURE_SIDE), interpolation=cv2.INTER_AREA)


def _as_photo(position: int, image: ImageLike | Photo) -> Photo:
    if isinstance(image, Photo):
        return image
    return Photo(describe(image, position), "", lambda: image, path_of(image))


def _find_faces(image: Pixels, photo: Photo, crop: Crop, template: Crop | None, detect: Detector) -> list[Face] | None:
    """The faces, or None if the image is a crop of the wanted kind already."""
    if template is None and photo.template and crop.precut:
        template = crop_template(photo.template)
        if same_framing(template, crop):
            return None
    if template:
        return [_whole_image_as_face(image, template)]
    if crop.by_eyes and (eyes := eye_file(photo.path)):
        return [_face_from_eyes(image, read_eyes(eyes, image.shape), crop)]
    faces = [photo.face] if photo.face else list(detect(image))
    if crop.precut and is_thumbnail(image) and not shows_whole_scene(image, faces):
        return None
    return faces


def _chosen(faces: list[Face], shape: tuple[int, ...], choose: Choice | None) -> list[Face]:
    if not faces or choose is None:
        return faces
    face = choose(faces, shape)
    return [face] if face else []


def _whole_image_as_face(image: Pixels, crop: Crop) -> Face:
    height, width = image.shape[:2]
    return Face(np.array([0.0, 0.0, width, height]), resized_landmarks(crop, height, width), 1.0)


def _face_from_eyes(image: Pixels, eyes: np.ndarray, crop: Crop) -> Face:
    """The nose and the mouth are put where the crop has them."""
    template = np.array(crop.landmarks)
    nose_and_mouth = moved(template[2:], similarity(template[:2], eyes))
    return Face(_whole_image_as_face(image, crop).box, np.concatenate([eyes, nose_and_mouth]), 1.0)
