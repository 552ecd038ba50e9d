"""Who is who in a folder of photographs.

Usually each subfolder is a person. Where another level could be the people, nothing is guessed: the user says which
with a pattern such as `company/*/{person}`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from facejax.data.photos import PhotoIndex, one_spelling
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError
from facejax.io.folders import list_images
from facejax.io.formats import is_image
from facejax.io.tables import read_rows

Folders = tuple[str, ...]  # Those between the given folder and a photograph.

PERSON = "{person}"
_CELEBA_FOLDERS = ("img_align_celeba", "img_align_celeba_png", "img_celeba")  # The preferred one first.
_ALSO_NAMES = ("val", "dev")
_SPLIT = re.compile(
    r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval(uation)?|holdout|gallery|probes?|query)[ _-]?(set|data)?",
    re.IGNORECASE,
)
# Folders that divide photographs by how or when they were taken, and so are nobody.
_OCCASION = re.compile(
    r"(front(al)?|profile|side|left|right|images?|imgs?|photos?|pictures?|faces?|crops?|aligned|originals?|raw"
    r"|(session|video|clip|track|take|cam(era)?|day|fold|part|batch)[ _-]?\d*)|(19|20)\d\d([ _.-]\d\d){0,2}",
    re.IGNORECASE,
)


def split_pattern(path: Path) -> tuple[Path, int | None]:
    """The folder in `folder/*/{person}`, and how many levels lie between it and the people; None for a plain path.

    >>> folder, levels = split_pattern(Path("company/*/{person}"))
    >>> folder.name, levels
    ('company', 1)
    """
    if path.name != PERSON:
        return path, None
    folder = path.parent
    levels = 0
    while folder.name == "*":
        folder = folder.parent
        levels = levels + 1
    return folder, levels


def folder_photos(path: Path) -> list[Photo]:
    """Every photograph under a folder or a pattern. One that is in nobody's folder has an empty `person`."""
    folder, level = split_pattern(path)
    if not folder.is_dir():
        raise FacejaxError(f"{folder}: no such folder")
    files = list_images(folder)
    if not files:
        raise FacejaxError(f"{folder}: no photographs in this folder")
    names = [file.relative_to(folder).as_posix() for file in files]
    people = people_in(folder, names, level)
    return [Photo(name, who, file.read_bytes, file) for name, who, file in zip(names, people, files, strict=True)]


def people_in(folder: Path, names: Sequence[str], level: int | None, wrapped: bool = False) -> list[str]:
    """Whose each of the photographs with these paths within `folder` is; empty where it is nobody's.

    `level` is as `split_pattern` gives it. If `wrapped`, folders that hold everything are nobody, as in an archive.
    """
    above = [tuple(name.split("/")[:-1]) for name in names]
    if level is None:
        if (listed := _listed_people(folder, names, above)) is not None:
            return listed
        around_all = takewhile(lambda folders: len(set(folders)) == 1, zip(*set(above), strict=False))
        level = person_level(above, len(list(around_all)) if wrapped else 0)
        _check_level(folder, above, level)
    return people_at(level, above)


def person_level(above: Sequence[Folders], level: int = 0) -> int:
    """How many levels, such as `train/` and `val/` or `2019/` and `2020/`, lie above the people: at least `level`."""
    while True:
        nested = [folders[level:] for folders in above if len(folders) > level]
        if not nested or not all(len(folders) > 1 and _is_nobody(folders[0]) for folders in nested):
            return level
        if all(_is_nobody(name) for folders in nested for name in folders):  # Such as Val/frontal.
            return level
        level += 1


def people_at(level: int, above: Sequence[Folders]) -> list[str]:
    """Each photograph's folder at this level, in one spelling; empty where it has none."""
    return one_spelling([unicodedata.normalize("NFC", "".join(folders[level : level + 1])) for folders in above])


def _is_nobody(name: str) -> bool:
    return bool(_SPLIT.fullmatch(name) or _OCCASION.fullmatch(name))


def _check_level(folder: Path, above: Sequence[Folders], level: int) -> None:
    """Refuse a "person" who is plainly none, or who has more subfolders that could be people than photographs."""
    own_photos: Counter[Folders] = Counter()
    subfolders: dict[Folders, set[str]] = defaultdict(set)
    for folders in above:
        if len(folders) == level + 1:
            own_photos[folders] += 1
        elif len(folders) > level:
            subfolders[folders[: level + 1]].add(folders[level + 1])
    pattern = folder.joinpath(*"*" * level)
    uses = Counter(name for names in subfolders.values() for name in names)
    for person in sorted({*own_photos, *subfolders}):
        # Numbers that start again for each person count videos or sittings.
        inside = [
            name
            for name in subfolders[person]
            if not (_is_nobody(name) or (name.isdecimal() and uses["0"] + uses["1"] > 1))
        ]
        if len(inside) > own_photos[person]:
            raise FacejaxError(
                f"{folder}: is {person[-1]} a person, or {person[-1]}/{min(inside)}? Give '{pattern / PERSON}' for the "
                f"first, or '{pattern / '*' / PERSON}' for the second"
            )
        if _SPLIT.fullmatch(person[-1]) and person[-1].casefold() not in _ALSO_NAMES:
            raise FacejaxError(
                f"{folder.joinpath(*person)} seems to be a part of a set, but has no subfolder for each person. If it "
                f"is a person, give '{pattern / PERSON}'"
            )


def _listed_people(folder: Path, names: Sequence[str], above: Sequence[Folders]) -> list[str] | None:
    """Each photograph's person by CelebA's `identity*.txt`, or None if the folder has no such list."""
    root = folder.absolute()
    homes = sorted(root.joinpath(*folders) for folders in set(above))
    celeba = next((home for name in _CELEBA_FOLDERS for home in homes if home.name == name), None)
    places = [root] if any(above) else [root, root.parent]
    if celeba:  # Officially Img/img_align_celeba beside Anno. Kaggle doubles img_align_celeba.
        places += [celeba, *celeba.parents[:3]]
    lists = (
        file for place in places for where in (place, place / "Anno") for file in sorted(where.glob("identity*.txt"))
    )
    file = next(lists, None)
    if celeba and not file:
        raise FacejaxError(
            f"{celeba}: CelebA's photographs name nobody; put its identity_CelebA.txt beside this folder"
        )
    if not file:
        return None
    inside = celeba.relative_to(root).parts if celeba else None
    listed = [name if inside in (None, folders) else "" for name, folders in zip(names, above, strict=True)]
    return read_identities(file, listed)


def read_identities(file: Path, names: Sequence[str]) -> list[str]:
    """Each photograph's person by a list of `file person` rows; empty where the list lacks it."""
    index = PhotoIndex(names, [""] * len(names))
    people = [""] * len(names)
    for row in read_rows(file, lambda fields: is_image(PurePosixPath(fields[0]))):
        if len(row.fields) != 2:
            raise row.error("expected a file name and a person")
        if index.matches(row.fields[0]):  # The list covers all of CelebA, and people often hold a part.
            people[index.by_path(row, row.fields[0])] = row.fields[1]
    return people
