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
    """Keep compiled programs between processes. For entry points: a library should not do this to its callers."""
    import jax

    folder = home("compiled")
    folder.chmod(0o700)  # Whoever can write here can run code as this user.
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
