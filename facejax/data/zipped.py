"""A zip archive of a folder of people, read without unpacking it."""

import zipfile
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from facejax.data.archive import Archive
from facejax.data.layout import people_in
from facejax.errors import FacejaxError, PhotoError
from facejax.io.folders import is_hidden, natural_order
from facejax.io.formats import is_image
from facejax.progress import note

MAX_PHOTO_BYTES = 1 << 30


def zip_archive(path: Path, level: int | None) -> Archive:
    """Its photographs that are somebody's. `level` is as `split_pattern` gives it."""
    try:
        file = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise FacejaxError(f"{path}: not a whole zip archive ({error})") from None
    members = [member for member in file.infolist() if _is_photograph(member.filename)]
    members.sort(key=lambda member: natural_order(member.filename))
    people = people_in(path, [member.filename for member in members], level, wrapped=True)
    if not any(people):
        raise FacejaxError(f"{path}: expected one folder of photographs for each person in it")
    if not all(people):
        first = members[people.index("")].filename
        note(f"{path}: passed over {people.count('')} photographs that are nobody's, such as {first}")
    members = [member for member, person in zip(members, people, strict=True) if person]
    return Archive(
        path,
        names=np.array([member.filename for member in members], np.dtypes.StringDType()),
        people=np.array([person for person in people if person]),
        read=partial(_read, file, members),
        checksums=np.array([member.file_size % MAX_PHOTO_BYTES << 32 | member.CRC for member in members]),
    )


def _is_photograph(name: str) -> bool:
    return is_image(PurePosixPath(name)) and not any(map(is_hidden, name.split("/")))


def _read(file: zipfile.ZipFile, members: list[zipfile.ZipInfo], number: int) -> bytes:
    member = members[number]
    try:
        if member.file_size > MAX_PHOTO_BYTES:
            raise ValueError(f"larger than the limit of {MAX_PHOTO_BYTES >> 30} GB")
        with file.open(member) as content:
            return content.read(member.file_size + 1)
    except Exception as error:  # Each way of compressing has errors of its own.
        raise PhotoError(f"{file.filename}/{member.filename}: {error}") from None
