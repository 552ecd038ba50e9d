"""Where downloads and caches live."""

import os
from pathlib import Path

import platformdirs


def home(folder: str = "") -> Path:
    """The path of a folder under `FACEJAX_HOME`, which is by default the user's cache folder. It need not exist."""
    root = Path(os.environ.get("FACEJAX_HOME") or platformdirs.user_cache_dir("facejax"))
    return root.expanduser().absolute() / folder


def cache_folder(name: str) -> Path | None:
    """A folder under `FACEJAX_HOME` to write a cache in, or None if the home is read-only.

    It is private, since caches hold faces and executable code.
    """
    folder = home(name)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            return None
        folder.chmod(0o700)
    except OSError:
        return None
    return folder
