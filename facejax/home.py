"""Where downloads and caches live."""

import os
from pathlib import Path

import platformdirs


def home(folder: str) -> Path:
    """A folder under `FACEJAX_HOME`, made private on first use: caches hold faces and executable code."""
    root = Path(os.environ.get("FACEJAX_HOME") or platformdirs.user_cache_dir("facejax"))
    path = root.expanduser().absolute() / folder
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
