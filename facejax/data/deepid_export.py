"""Writing a whole set as the list files of `facejax.data.deepid_files`."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from facejax.data.deepid_files import write_detections, write_labels
from facejax.data.faceset import align_labelled
from facejax.data.photos import Source
from facejax.data.splits import pair_list
from facejax.detection.align import head_crop
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError, PhotoError
from facejax.io.atomic import write_text
from facejax.progress import leave_out, track

_LFW_VIEWS = {"train": "view1-train", "valid": "view1", "test": "view2"}


def write_lists(source: Source, folder: Path, pairs: Mapping[str, str | None]) -> list[Path]:
    """Detections, labels, the classify list, and a pair file for each part of `pairs` that has a list.

    Users have lists of these very names from other tools, so if one is there with other contents, none is written.
    """
    with tempfile.TemporaryDirectory() as drafts:
        written = _write_lists(source, Path(drafts), pairs)
        texts = {folder / path.relative_to(drafts): path.read_text(encoding="utf-8") for path in written}
    for path, text in texts.items():
        if path.exists() and path.read_text(encoding="utf-8", errors="replace") != text:
            raise FacejaxError(f"{path}: already exists, with other contents; remove it, or choose another folder")
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def _write_lists(source: Source, folder: Path, pairs: Mapping[str, str | None]) -> list[Path]:
    photos = list(detected(source.photos))
    labels = {person: label for label, person in enumerate(dict.fromkeys(photo.person for photo in photos))}
    files = {folder / "lfw_classify" / "lfw_classify.txt": photos}
    for part, name in pairs.items():
        if name or source.views:
            read, _ = pair_list(source, name or _LFW_VIEWS[part])
            assert read is not None
            listed = read([photo.name for photo in photos], [photo.person for photo in photos])
            files[folder / "lfw_classify_pairs" / f"{part}.txt"] = [photos[index] for index in listed.indices.ravel()]
    write_detections(folder / "lfw_detect.txt", photos)
    write_labels(folder / "lfw_labels.txt", labels)
    for path, rows in files.items():
        write_detections(path, rows, labels)
    return [folder / "lfw_detect.txt", folder / "lfw_labels.txt", *files]


def detected(photos: Sequence[Photo]) -> Iterator[Photo]:
    """The photographs that have a face, each carrying its labelled one."""
    results = align_labelled(photos, head_crop(16, 16), aligned=False)
    for photo, result in zip(photos, track(results, "Detecting", len(photos)), strict=True):
        if isinstance(result, PhotoError):
            leave_out(result)
        elif not result.faces:
            leave_out(f"{photo.name}: no face found")
        else:
            yield replace(photo, face=result.faces[0])
