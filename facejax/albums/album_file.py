"""The faces of a collection, kept in one SQLite file so that each photograph is embedded once."""

import io
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import Image

from facejax.errors import FacejaxError
from facejax.io.atomic import held
from facejax.io.images import Pixels, read_image
from facejax.recognition.gallery_file import Place

FORMAT = 1
FILE = "faces.sqlite"
PAGE = "index.html"
_APPLICATION = int.from_bytes(b"fjal")
_THUMBNAIL = (96, 96)
_SCHEMA = f"""
BEGIN;
CREATE TABLE model (name TEXT, fingerprint TEXT, settings TEXT);
CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT);
CREATE TABLE faces (id INTEGER PRIMARY KEY, path BLOB REFERENCES files ON DELETE CASCADE, facts TEXT, digest BLOB,
    vector BLOB, "group" INTEGER, thumbnail BLOB);
CREATE INDEX faces_by_path ON faces (path);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_COLUMNS = 'id, path, facts, digest, vector, "group"'


@dataclass(frozen=True, eq=False)
class AlbumFace:
    """A face of a photograph, or an appearance in a video."""

    path: Path
    box: tuple[float, ...]
    quality: float
    embedding: Float[np.ndarray, " d"] = field(repr=False)
    digest: bytes = field(repr=False)  # Of the pixels of its photograph or frame.
    place: Place | None = None
    time: float | None = None  # In a video, the second at which it is first seen.
    end: float | None = None  # And last seen.
    group: int | None = None  # From 1, for the largest. None for a face that is left alone.
    row: int = field(default=0, repr=False)  # In the file.


class AlbumFile:
    """An open album. Files are known by their resolved paths, and count as unchanged while their stamps are."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def model(self) -> tuple[str, str]:
        """The name and the fingerprint of the model that made its embeddings."""
        return self._database.execute("SELECT name, fingerprint FROM model").fetchone() or ("", "")

    def keep_only_valid(self, name: str, fingerprint: str, settings: str, stamp_of: Callable[[Path], str]) -> None:
        """Forget files that are gone or have changed, and all of them if they were embedded in another way."""
        if self._database.execute("SELECT fingerprint, settings FROM model").fetchone() != (fingerprint, settings):
            self._database.execute("DELETE FROM files")
        self._database.execute("DELETE FROM model")
        self._database.execute("INSERT INTO model VALUES (?, ?, ?)", (name, fingerprint, settings))
        files = self._database.execute("SELECT path, stamp FROM files").fetchall()
        stale = [(path,) for path, stamp in files if stamp != stamp_of(Path(os.fsdecode(path)))]
        self._database.executemany("DELETE FROM files WHERE path = ?", stale)

    def has(self, path: Path) -> bool:
        """Whether this file's faces are known."""
        return bool(self._database.execute("SELECT 1 FROM files WHERE path = ?", (_key(path),)).fetchone())

    def add(self, path: Path, stamp: str, faces: Sequence[tuple[AlbumFace, bytes]]) -> None:
        """Store all of one file's faces, each with its thumbnail. `stamp` is from before it was read."""
        key = _key(path)
        rows = [
            (
                key,
                json.dumps([face.box, face.quality, face.place, face.time, face.end]),
                face.digest,
                face.embedding.astype("<f4").tobytes(),
                picture,
            )
            for face, picture in faces
        ]
        self._database.execute("INSERT INTO files VALUES (?, ?)", (key, stamp))
        self._database.executemany(
            "INSERT INTO faces (path, facts, digest, vector, thumbnail) VALUES (?,?,?,?,?)", rows
        )

    def faces_of(self, path: Path) -> list[AlbumFace]:
        """One file's faces."""
        rows = self._database.execute(f"SELECT {_COLUMNS} FROM faces WHERE path = ? ORDER BY id", (_key(path),))
        return [_face(*row) for row in rows]

    def faces_in(self, group: int) -> list[AlbumFace]:
        """One group's faces."""
        rows = self._database.execute(f'SELECT {_COLUMNS} FROM faces WHERE "group" = ? ORDER BY id', (group,))
        return [_face(*row) for row in rows]

    def set_groups(self, faces: Sequence[AlbumFace]) -> None:
        """Record these faces' groups, and that no other face has one."""
        self._database.execute('UPDATE faces SET "group" = NULL WHERE "group" IS NOT NULL')
        self._database.executemany('UPDATE faces SET "group" = ? WHERE id = ?', [(x.group, x.row) for x in faces])

    def picture(self, face: AlbumFace) -> Pixels:
        """A face's thumbnail."""
        return read_image(self._database.execute("SELECT thumbnail FROM faces WHERE id = ?", (face.row,)).fetchone()[0])

    def commit(self) -> None:
        """Make what has changed last."""
        self._database.commit()


@contextmanager
def open_album(folder: Path, create: bool = False) -> Iterator[AlbumFile]:
    """Hold a folder's album for one process. Changes that are not committed are dropped."""
    path = folder / FILE
    if not path.exists():
        if not create:
            raise FacejaxError(f"{folder}: not a folder that `facejax cluster` wrote")
        if os.path.lexists(folder / PAGE):
            raise FacejaxError(f"{folder / PAGE} is not from `facejax cluster`; choose another folder")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(0o600)
    with held(folder / ".lock", f"{folder} is in use by another process"), closing(sqlite3.connect(path)) as database:
        try:
            kind = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        except sqlite3.DatabaseError:
            kind = None
        if not path.stat().st_size:
            database.executescript(_SCHEMA)
        elif kind != (_APPLICATION, FORMAT):
            raise FacejaxError(f"{path} is not from `facejax cluster`, or from a later one; choose another folder")
        database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        yield AlbumFile(database)


def thumbnail(crop: Pixels) -> bytes:
    """A small JPEG file of a face."""
    image = Image.fromarray(crop)
    image.thumbnail(_THUMBNAIL)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def _key(path: Path) -> bytes:
    return os.fsencode(path.resolve())


def _face(row: int, path: bytes, facts: str, digest: bytes, vector: bytes, group: int | None) -> AlbumFace:
    box, quality, place, time, end = json.loads(facts)
    embedding = np.frombuffer(vector, "<f4")
    file = Path(os.fsdecode(path))
    return AlbumFace(file, tuple(box), quality, embedding, digest, place and Place(*place), time, end, group, row)
