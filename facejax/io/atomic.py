"""Writing files so that a crash, a full disk or a second process never leaves half of one."""

import errno
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from facejax.errors import FacejaxError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or a new folder; it becomes `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        try:
            yield draft
            for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                error.filename = str(path)  # A failed write does not say which disk is full.
            raise
        draft.replace(path)


def held(lock: Path, refusal: str) -> AbstractContextManager[Any]:
    """Take a lock that ends with the process, or refuse at once."""
    try:
        return FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise FacejaxError(refusal) from None


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")
