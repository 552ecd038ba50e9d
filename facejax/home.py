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


def cache_compilations() -> None:
    """Keep compiled programs between processes. For entry points, before they import JAX."""
    folder = home("compiled")
    folder.chmod(0o700)  # Whoever can write here can run code as this user.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
