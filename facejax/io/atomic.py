"""Writing files so that a crash, a full disk or a second process never leaves half of one."""

import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from facejax.errors import FacejaxError
from facejax.progress import note

_DRAFT_PREFIX = ".partial-"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a new private folder, which is removed afterwards.

    Unlike a `TemporaryDirectory`, it is also removed if Ctrl-C comes just as it is being made or removed.
    """
    folder = parent.absolute() / f"{_DRAFT_PREFIX}{secrets.token_hex(6)}"
    try:
        folder.mkdir(mode=0o700)
        yield folder
        _remove(folder)
    except BaseException:
        with suppress(OSError):
            _remove(folder)
        raise


def remove_drafts(parent: Path) -> None:
    """Remove what killed processes left half written."""
    for draft in parent.glob(f"{_DRAFT_PREFIX}*"):
        _remove(draft)


def _remove(folder: Path) -> None:
    for inner, _, _ in folder.walk():
        inner.chmod(0o700)  # A read-only folder cannot be emptied.
    shutil.rmtree(folder)


@contextmanager
def staged(path: Path, private: bool = False, over_folder: bool = False) -> Iterator[Path]:
    """Yield a path at which to build a file or a new folder; it becomes `path` once it is whole.

    A `private` result is for its owner alone. Any other keeps the permissions of the file that it replaces. Only with
    `over_folder` does it replace a folder that holds anything.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_folder(path.parent) as folder:
        draft = folder / path.name
        try:
            yield draft
            _write_through(draft)
        except OSError as error:
            name_full_disk(error, path)
            raise
        if private:
            draft.chmod(0o700 if draft.is_dir() else 0o600)
        elif path.is_file():
            shutil.copymode(path, draft)
        if over_folder:
            _swap_folders(draft, path, aside=folder / ".replaced")
        else:
            draft.replace(path)


def _write_through(draft: Path) -> None:
    """Wait until every file is on the disk. Windows does that only for one that is open for writing."""
    for file in [draft, *draft.rglob("*")]:
        if file.is_file(follow_symlinks=False):
            with file.open("r+b" if os.access(file, os.W_OK) else "rb") as written:
                os.fsync(written.fileno())


def _swap_folders(new: Path, path: Path, aside: Path) -> None:
    """It takes two renames. If the second does not happen, the old folder is put back."""
    try:
        path.rename(aside)
        new.rename(path)
    finally:
        if not path.exists():
            aside.rename(path)


def name_full_disk(error: OSError, path: Path) -> None:
    """A failed write does not say which disk is full, so put `path` into its error."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        error.filename = str(path)


def held(lock: Path, refusal: str) -> AbstractContextManager[Any]:
    """Take a lock that ends with the process, or refuse at once."""
    try:
        return FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise FacejaxError(refusal) from None


def awaited(lock: Path, what: str) -> AbstractContextManager[Any]:
    """Take a lock that ends with the process, saying so if that means waiting."""
    try:
        return FileLock(lock).acquire(timeout=1)
    except Timeout:
        note(f"Waiting for another process to finish with {what}")
        return FileLock(lock).acquire()


def write_text(path: Path, text: str, private: bool = False) -> None:
    """Write UTF-8, whole or not at all."""
    with staged(path, private) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON, whole or not at all."""
    write_text(path, json.dumps(value, indent=2) + "\n")
