"""A gallery's SQLite file: names and vectors, and which model made them."""

import json
import os
import sqlite3
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from facejax.data.photos import one_spelling, person_key
from facejax.detection.photo import digest
from facejax.errors import FacejaxError, PhotoError
from facejax.io.images import read_image
from facejax.progress import note

FORMAT = 2
_APPLICATION = int.from_bytes(b"fjax")
_PATIENCE = 600  # Seconds to wait for another process.
_FACES = (
    "CREATE TABLE faces (id INTEGER PRIMARY KEY, name TEXT NOT NULL, digest BLOB NOT NULL, path BLOB, "
    "vector BLOB NOT NULL, quality REAL, place TEXT NOT NULL DEFAULT '', UNIQUE (digest, place))"
)
_SCHEMA = (
    "CREATE TABLE model (name TEXT NOT NULL, fingerprint TEXT NOT NULL, revision INTEGER)",
    _FACES,
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_FROM_FORMAT_1 = (
    "ALTER TABLE faces RENAME TO old",
    _FACES,
    "INSERT INTO faces (id, name, digest, path, vector) SELECT id, name, digest, path, vector FROM old",
    "DROP TABLE old",
    "PRAGMA user_version = 2",
)
_Choice = dict[str, str | bytes | None]
_CHOSEN = "(:person IS NULL OR person_key(name) = :person) AND (:path IS NULL OR path = :path OR digest = :digest)"


class Place(NamedTuple):
    """Where a face is that is not its photograph's subject: the centre of its box and, in a video, the time."""

    x: int
    y: int
    time: float | None = None


class Entry(NamedTuple):
    """One stored face."""

    name: str
    digest: bytes  # Of its photograph's pixels.
    path: Path | None
    vector: np.ndarray
    quality: float | None = None  # None if its photograph was not judged.
    place: Place | None = None


@dataclass(frozen=True, eq=False)
class Faces:
    """What a search needs of the stored faces."""

    names: list[str]
    vectors: np.ndarray
    qualities: np.ndarray  # NaN where the photograph was not judged.

    @cached_property
    def labels(self) -> np.ndarray:
        """A number for each face's person."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self.names))}
        return np.array([numbers[name] for name in self.names])


class Header(NamedTuple):
    """What a gallery says about itself."""

    model: str
    fingerprint: str
    revision: int  # A random number, replaced by every change to the faces.


class _EmptyFileError(FacejaxError):
    """There is a file, but no gallery in it."""


class GalleryFile:
    """Every method is one transaction on its own connection, so threads and processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()

    @contextmanager
    def _open(self, mode: Literal["read", "write", "create"] = "read") -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise FacejaxError(f"{self.path}: no such gallery; `enroll` makes one")
        database = sqlite3.connect(self.path, timeout=0.2, isolation_level=None)
        database.create_function("person_key", 1, person_key, deterministic=True)
        try:
            self._once_unlocked(database, "PRAGMA secure_delete = ON")
            self._once_unlocked(database, "BEGIN" if mode == "read" else "BEGIN EXCLUSIVE")
            application, version, tables = self._once_unlocked(
                database,
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version",
            ).fetchone()
            if tables and application != _APPLICATION:
                raise FacejaxError(f"{self.path}: not a facejax gallery")
            if tables and version not in (1, FORMAT):
                raise FacejaxError(
                    f"{self.path}: format {version}, but this facejax reads format {FORMAT}; upgrade facejax"
                )
            if not tables and mode != "create":
                raise _EmptyFileError(f"{self.path}: the file is empty; it was cut short, or nobody was ever enrolled")
            if not tables:  # A new file, or one whose first enrolment was killed.
                for statement in _SCHEMA:
                    database.execute(statement)
            elif version == 1 and mode == "create":  # Only adding faces needs the newer format.
                for statement in _FROM_FORMAT_1:
                    database.execute(statement)
            yield database
            if mode != "read":
                database.commit()
        except sqlite3.Error as error:
            raise FacejaxError(f"{self.path}: {error}") from error
        finally:
            database.close()

    def _once_unlocked(self, database: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
        """SQLite is deaf to Ctrl-C while it waits for a lock, so it waits only briefly, and is asked again."""
        started = time.monotonic()
        told = False
        while True:
            try:
                return database.execute(statement)
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or waited > _PATIENCE:
                    raise
                if waited > 1 and not told:
                    note(f"Waiting for another process to finish with {self.path}")
                    told = True
                time.sleep(0.01)

    def header(self) -> Header | None:
        """None until something has been enrolled."""
        try:
            return self.filled_header() if self.path.exists() else None
        except _EmptyFileError:
            return None

    def filled_header(self) -> Header | None:
        """The header of a gallery that must be there."""
        with self._open() as database:
            return _header(database)

    def check_model(self, recorded: Header | None, name: str, fingerprint: str) -> None:
        """Refuse a model other than the recorded one."""
        if recorded and recorded.fingerprint != fingerprint:
            raise FacejaxError(
                f"{self.path} was made with the model {recorded.model or 'unsaved'} ({recorded.fingerprint}), "
                f"not {name or 'unsaved'} ({fingerprint}); their embeddings cannot be compared"
            )

    def add(
        self, entries: Sequence[Entry], model_name: str, fingerprint: str, all_or_none: bool = False
    ) -> list[str | None]:
        """Store the entries. For each, None if it is new, or else the name that already has that photograph.

        One that is another person's is left out or, with `all_or_none`, is an error that stores nothing.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        owners: list[str | None] = []
        with self._open("create") as database:
            recorded = _header(database)
            self.check_model(recorded, model_name, fingerprint)
            if not recorded:
                self.path.chmod(0o600)
                database.execute("INSERT INTO model VALUES (?, ?, 0)", (model_name, fingerprint))
            database.execute("UPDATE model SET revision = random()")
            database.execute("CREATE INDEX IF NOT EXISTS faces_by_path ON faces (path) WHERE path IS NOT NULL")
            for entry in entries:
                path = entry.path and os.fsencode(entry.path.resolve())
                place = json.dumps(entry.place) if entry.place else ""
                owner = database.execute(
                    "SELECT name FROM faces WHERE digest = ? AND place = ?", (entry.digest, place)
                ).fetchone()
                owners.append(owner and owner[0])
                if owner and person_key(owner[0]) != person_key(entry.name):
                    if all_or_none:
                        raise FacejaxError(
                            f"one embedding is given as both {owner[0]} and {entry.name}; none was added"
                        )
                    continue
                if path:  # If the file has changed, its old embedding goes.
                    replaced = "DELETE FROM faces WHERE path = ? AND place = ? AND digest != ? AND person_key(name) = ?"
                    database.execute(replaced, (path, place, entry.digest, person_key(entry.name)))
                database.execute(
                    "INSERT INTO faces (name, digest, path, vector, quality, place) VALUES (?, ?, ?, ?, ?, ?) "
                    "ON CONFLICT (digest, place) DO UPDATE "
                    "SET path = coalesce(excluded.path, path), quality = coalesce(excluded.quality, quality)",
                    (entry.name, entry.digest, path, entry.vector.astype("<f4").tobytes(), entry.quality, place),
                )
        return owners

    def people(self) -> dict[str, int]:
        """Each person, as their name was first spelt, and their number of photographs."""
        with self._open() as database:
            names = [name for (name,) in database.execute("SELECT name FROM faces ORDER BY id")]
        return dict(sorted(Counter(one_spelling(names)).items()))

    def rename(self, old: str, new: str) -> int:
        """Give a person another name, or merge them into whoever has it. Returns how many faces they had."""
        with self._open("write") as database:
            count = self._count(database, old)
            renamed = "UPDATE faces SET name = ? WHERE person_key(name) IN (?, ?)"
            database.execute(renamed, (clean_name(new), person_key(old), person_key(new)))
            self._commit_and_erase(database)
        return count

    def remove(self, name: str | None, photo: Path | None = None) -> int:
        """Erase a person's faces, a photograph's, or those that are both, from the file's bytes. Returns how many."""
        if name is None and photo is None:
            raise FacejaxError("say who or which photograph to forget")
        choice = _chosen(name, photo)
        with self._open("write") as database:
            if name is not None:
                self._count(database, name)
            count = database.execute(f"DELETE FROM faces WHERE {_CHOSEN}", choice).rowcount
            if not count:
                raise FacejaxError(f"{self.path} has no face{f' of {name!r}' if name else ''} from {photo}")
            self._commit_and_erase(database)
        return count

    def _count(self, database: sqlite3.Connection, name: str) -> int:
        """How many faces are this person's. It is an error if none is."""
        (count,) = database.execute(f"SELECT count(*) FROM faces WHERE {_CHOSEN}", _chosen(name)).fetchone()
        if not count:
            raise FacejaxError(f"{self.path} has nobody called {name!r}")
        return count

    def _commit_and_erase(self, database: sqlite3.Connection) -> None:
        database.execute("UPDATE model SET revision = random()")
        database.commit()
        self._once_unlocked(database, "VACUUM")  # Rebuilds the file, without stray copies from earlier page splits.

    def entries(self, name: str | None = None) -> list[Entry]:
        """Every face, or one person's, in the order of enrolment."""
        with self._open() as database:
            if name is not None:
                self._count(database, name)
            columns = f"name, digest, path, vector, {'quality, place' if _version(database) > 1 else 'NULL, NULL'}"
            chosen = f"SELECT {columns} FROM faces WHERE {_CHOSEN} ORDER BY id"
            return [_entry(*row) for row in database.execute(chosen, _chosen(name))]

    def load(self) -> Faces:
        """Every face, with the vectors as rows."""
        with self._open() as database:
            names: list[str] = []
            (count,) = database.execute("SELECT count(*) FROM faces").fetchone()
            vectors = np.empty((0, 0), "<f4")
            qualities = np.empty(count, np.float32)
            rows = database.execute(
                f"SELECT name, vector, {'quality' if _version(database) > 1 else 'NULL'} FROM faces ORDER BY id"
            )
            while block := rows.fetchmany(512):
                values = np.frombuffer(b"".join([row[1] for row in block]), "<f4").reshape(len(block), -1)
                if not names:
                    vectors = np.empty((count, values.shape[1]), "<f4")
                vectors[len(names) : len(names) + len(block)] = values
                qualities[len(names) : len(names) + len(block)] = [row[2] for row in block]
                names += [row[0] for row in block]
        return Faces(one_spelling(names), vectors, qualities)


def clean_name(name: str) -> str:
    """A name as it is stored."""
    name = unicodedata.normalize("NFC", name).strip()
    if not name or any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise FacejaxError(f"{name!r} cannot be a name: it is empty, or holds control characters")
    return name


def _chosen(name: str | None, photo: Path | None = None) -> _Choice:
    """The values for `_CHOSEN`. A photograph is known by its pixels too, since it may be stored under a copy's path."""
    choice: _Choice = {"person": None if name is None else person_key(name), "path": None, "digest": None}
    if photo is not None:
        choice["path"] = os.fsencode(photo.resolve())
        with suppress(PhotoError):
            choice["digest"] = digest(read_image(photo))
    return choice


def _entry(name: str, digest: bytes, path: bytes | None, vector: bytes, quality: float | None, place: str) -> Entry:
    file = Path(os.fsdecode(path)) if path else None
    return Entry(
        name, digest, file, np.frombuffer(vector, "<f4"), quality, Place(*json.loads(place)) if place else None
    )


def _version(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def _header(database: sqlite3.Connection) -> Header | None:
    row = database.execute("SELECT name, fingerprint, revision FROM model").fetchone()
    return row and Header(*row)
