"""The faces that choices are about, and which of them are related."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from jaxtyping import Bool, Int

from facejax.data.copies import find_originals
from facejax.data.demo import demo_source
from facejax.data.faceset import FaceSet, prepare
from facejax.data.layout import people_at, person_level
from facejax.data.photos import Source
from facejax.detection.align import Crop, head_crop
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError
from facejax.io.folders import list_images
from facejax.io.outputs import write_image
from facejax.progress import note


def list_faces(data: str | os.PathLike[str]) -> list[Photo]:
    """`demo`, or the photographs in a folder. Those in one subfolder are taken to be of one person."""
    if data == "demo":
        return list(demo_source().photos)
    folder = Path(data).expanduser()
    names = {path: path.relative_to(folder).as_posix() for path in list_images(folder)}
    if len(names) < 2:
        raise FacejaxError(f"{folder}: a choice needs at least two photographs, and this folder has {len(names)}")
    above = [tuple(name.split("/")[:-1]) for name in names.values()]
    people = people_at(person_level(above), above)
    photos = [
        Photo(name, who or name, path.read_bytes, path) for (path, name), who in zip(names.items(), people, strict=True)
    ]
    if len({photo.person for photo in photos}) == 1:  # One folder around them all is not a person.
        photos = [Photo(photo.name, photo.name, photo.load, photo.path) for photo in photos]
    return photos


def prepare_faces(photos: list[Photo], crop: Crop, aligned: bool = False) -> FaceSet:
    """Every photograph, in order, since files of choices may count them."""
    faces = prepare(photos, crop, aligned or bool(Source(photos).framing()))
    if problems := [*faces.problems, *(f"{name}: no face found" for name in faces.names[~faces.found])]:
        raise FacejaxError(
            f"{problems[0]}; replace or remove it ({len(problems)} of {len(photos)} photographs are unusable)"
        )
    return faces


def parents(faces: FaceSet) -> Int[np.ndarray, "n 2"]:
    """The two people in each face: the same one twice, unless it is an average, whose file is named `A+B`."""
    labels = _joined_by_copies(faces)
    stems = [PurePosixPath(name).stem for name in faces.names]
    by_stem = dict(zip(stems, labels.tolist(), strict=True))
    parts = [stem.split("+") for stem in stems]
    return np.array(
        [
            [by_stem[part] for part in two] if len(two) == 2 and by_stem.keys() >= set(two) else [label] * 2
            for two, label in zip(parts, labels, strict=True)
        ]
    )


def _joined_by_copies(faces: FaceSet) -> Int[np.ndarray, " n"]:
    """Labels in which a copy is of the same person as its original, so that the two are held out together."""
    labels = faces.labels()
    for copy, original in enumerate(find_originals(faces.signatures)):
        if labels[copy] != labels[original]:
            note(f"Held out together: {faces.names[copy]} is a copy of {faces.names[original]}")
            labels[labels == labels[copy]] = labels[original]
    return labels


def sides(
    family: Int[np.ndarray, "n 2"], held: Sequence[int] | np.ndarray
) -> tuple[Bool[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
    """The faces with nothing of the `held` people, and those wholly of them. An average of both is on neither side."""
    inside = np.isin(family, held).sum(1)
    return inside == 0, inside == 2


def kinds(family: Int[np.ndarray, "n 2"], pairs: Int[np.ndarray, "m 2"]) -> Int[np.ndarray, " m"]:
    """0 for two originals, 1 for an average and an original, 2 for two averages."""
    return (family[:, 0] != family[:, 1])[pairs].sum(1)


def write_averages(
    data: str | os.PathLike[str], output: Path, count: int, seed: int = 0, aligned: bool = False
) -> None:
    """Write the faces aligned, and `count` new ones that each average two people 1:1."""
    if output.exists() and any(output.iterdir()):
        raise FacejaxError(f"{output}: already has files in it; choose a new folder")
    faces = prepare_faces(list_faces(data), head_crop(400, 320), aligned)
    stems = [name.rpartition(".")[0].replace("/", "-").replace("+", "-") for name in faces.names]
    if len(set(stems)) < len(stems):
        raise FacejaxError(f"{data}: two photographs have the same name but for its ending")
    labels = faces.labels()
    pairs = some_pairs(np.random.default_rng(seed), np.arange(len(faces)), 4 * count)
    pairs = pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]][:count]
    if len(pairs) < count:
        raise FacejaxError(f"these faces make only {len(pairs)} averages")
    for row, (stem, name) in enumerate(zip(stems, faces.names, strict=True)):
        write_image(output / PurePosixPath(name).parent / f"{stem}.png", faces.pixels(np.array(row)))
    for pair in pairs:
        write_image(
            output / f"{stems[pair[0]]}+{stems[pair[1]]}.png", np.rint(faces.pixels(pair).mean(0)).astype(np.uint8)
        )


def some_pairs(rng: np.random.Generator, faces: Int[np.ndarray, " n"], most: int) -> Int[np.ndarray, "m 2"]:
    """Up to `most` different pairs of these faces, in random order, the lower index first."""
    total = len(faces) * (len(faces) - 1) // 2
    numbers = rng.choice(total, min(most, total), replace=False)
    second = ((1 + np.sqrt(1 + 8 * numbers)) // 2).astype(int)
    return faces[np.stack([numbers - second * (second - 1) // 2, second], 1)]
