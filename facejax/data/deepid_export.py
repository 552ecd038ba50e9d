"""Writing a whole set as the list files of `facejax.data.deepid_files`."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from facejax.data.deepid_files import write_detections, write_labels
from facejax.data.pairs import read_pairs
from facejax.data.photos import Photo, Source, digest
from facejax.data.splits import pair_list
from facejax.detection.cache import CachedDetector
from facejax.detection.subject import labelled_face
from facejax.errors import PhotoError
from facejax.io.images import read_image
from facejax.io.parallel import map_photos
from facejax.progress import leave_out, track

_LFW_VIEWS = {"train": "view1-train", "valid": "view1", "test": "view2"}


def write_lists(source: Source, folder: Path, pairs: Mapping[str, str | None]) -> list[Path]:
    """Detections, labels, the classify list, and a pair file for each part of `pairs` that has a list."""
    photos = list(detected(source.photos))
    labels = {person: label for label, person in enumerate(dict.fromkeys(photo.person for photo in photos))}
    files = {folder / "lfw_classify" / "lfw_classify.txt": photos}
    for part, name in pairs.items():
        if name or source.views:
            file, _ = pair_list(source, name or _LFW_VIEWS[part])
            assert file is not None
            listed = read_pairs(file, [photo.name for photo in photos], [photo.person for photo in photos])
            files[folder / "lfw_classify_pairs" / f"{part}.txt"] = [photos[index] for index in listed.indices.ravel()]
    write_detections(folder / "lfw_detect.txt", photos)
    write_labels(folder / "lfw_labels.txt", labels)
    for path, rows in files.items():
        write_detections(path, rows, labels)
    return [folder / "lfw_detect.txt", folder / "lfw_labels.txt", *files]


def detected(photos: list[Photo]) -> Iterator[Photo]:
    """The photographs that have a face, each carrying its labelled one."""

    def with_face(photo: Photo) -> Photo:
        content = photo.content()
        image = read_image(content, photo.name)
        if not (faces := detect(image, digest(content))):
            raise PhotoError(f"{photo.name}: no face found")
        return replace(photo, face=labelled_face(faces, image.shape))

    with closing(CachedDetector()) as detect:
        for result in track(map_photos(with_face, photos), "Detecting", len(photos)):
            if isinstance(result, PhotoError):
                leave_out(result)
            else:
                yield result
