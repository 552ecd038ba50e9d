"""A gallery's SQLite file: names and vectors, and which model made them."""

import os
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from facejax.errors import FacejaxError

FORMAT = 1
_APPLICATION = int.from_bytes(b"fjax")
_SCHEMA = (
    "CREATE TABLE model (name TEXT NOT NULL, fingerprint TEXT NOT NULL, revision INTEGER)",
    "CREATE TABLE faces (id INTEGER PRIMARY KEY, name TEXT NOT NULL, digest BLOB NOT NULL UNIQUE, path BLOB, "
    "vector BLOB NOT NULL)",
    "CREATE INDEX faces_by_name ON faces (name, path)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class Entry(NamedTuple):
    name: str
    digest: bytes
    path: Path | None
    vector: np.ndarray


class Header(NamedTuple):
    model: str
    fingerprint: str
    revision: int  # A random number, replaced by every change to the faces.


class GalleryFile:
    """Every method is one transaction on its own connection, so threads and processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()

    @contextmanager
    def _open(self, mode: Literal["read", "write"] = "read") -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise FacejaxError(f"{self.path}: no such gallery; `enroll` makes one")
        database = sqlite3.connect(self.path, timeout=600, isolation_level=None)
        try:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE" if mode == "write" else "BEGIN")
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and application != _APPLICATION:
                raise FacejaxError(f"{self.path}: not a facejax gallery")
            if tables and version != FORMAT:
                raise FacejaxError(
                    f"{self.path}: format {version}, but this facejax reads format {FORMAT}; upgrade facejax"
                )
            if not tables:  # A new file, or one whose first enrolment was killed.
                for statement in _SCHEMA:
                    database.execute(statement)
            yield database
            if mode == "write":
                database.commit()
        except sqlite3.Error as error:
            raise FacejaxError(f"{self.path}: {error}") from error
        finally:
            database.close()

    def header(self) -> Header | None:
        """None until something has been enrolled."""
        with self._open() as database:
            return _header(database)

    def check_model(self, recorded: Header | None, name: str, fingerprint: str) -> None:
        if recorded and recorded.fingerprint != fingerprint:
            raise FacejaxError(
                f"{self.path} was made with the model {recorded.model or 'unsaved'} ({recorded.fingerprint}), "
                f"not {name or 'unsaved'} ({fingerprint}); their embeddings cannot be compared"
            )

    def add(self, entries: Sequence[Entry], model_name: str, fingerprint: str) -> list[str | None]:
        """Store the entries. For each, None if it is new, or else the name that already has that photograph."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        owners: list[str | None] = []
        with self._open("write") as database:
            recorded = _header(database)
            self.check_model(recorded, model_name, fingerprint)
            if not recorded:
                self.path.chmod(0o600)
                database.execute("INSERT INTO model VALUES (?, ?, 0)", (model_name, fingerprint))
            database.execute("UPDATE model SET revision = random()")
            for entry in entries:
                path = entry.path and os.fsencode(entry.path.resolve())
                owner = database.execute("SELECT name FROM faces WHERE digest = ?", (entry.digest,)).fetchone()
                owners.append(owner and owner[0])
                if owner and owner[0] != entry.name:
                    continue
                replaced = "DELETE FROM faces WHERE name = ? AND path = ? AND digest != ?"  # The file has changed.
                database.execute(replaced, (entry.name, path, entry.digest))
                database.execute(
                    "INSERT INTO faces (name, digest, path, vector) VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (digest) DO UPDATE SET path = coalesce(excluded.path, path)",
                    (entry.name, entry.digest, path, entry.vector.astype("<f4").tobytes()),
                )
        return owners

    def people(self) -> dict[str, int]:
        with self._open() as database:
            return dict(database.execute("SELECT name, count(*) FROM faces GROUP BY name ORDER BY name"))

    def remove(self, name: str) -> int:
        with self._open("write") as database:
            removed = database.execute("DELETE FROM faces WHERE name = ?", (clean_name(name),)).rowcount
            if not removed:
                raise FacejaxError(f"{self.path} has nobody called {name!r}")
            database.execute("UPDATE model SET revision = random()")
            database.commit()
            database.execute("VACUUM")  # Rebuilds the file, without stray copies from earlier page splits.
        return removed

    def load(self) -> tuple[list[str], np.ndarray]:
        """Every face's name, and the vectors as rows."""
        with self._open() as database:
            names: list[str] = []
            (count,), vectors = database.execute("SELECT count(*) FROM faces").fetchone(), np.empty((0, 0), "<f4")
            rows = database.execute("SELECT name, vector FROM faces ORDER BY id")
            while block := rows.fetchmany(512):
                values = np.frombuffer(b"".join([row[1] for row in block]), "<f4").reshape(len(block), -1)
                if not names:
                    vectors = np.empty((count, values.shape[1]), "<f4")
                vectors[len(names) : len(names) + len(block)] = values
                names += [row[0] for row in block]
        return names, vectors


def clean_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    if not name or any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise FacejaxError(f"{name!r} cannot be a name: it is empty, or holds control characters")
    return name


def _header(database: sqlite3.Connection) -> Header | None:
    row = database.execute("SELECT name, fingerprint, revision FROM model").fetchone()
    return row and Header(*row)
