"""The Orbax module: trees of arrays, stored with a format version and without pickle."""

import json
import math
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from facejax.errors import FacejaxError
from facejax.io.atomic import draft_folder, remove_drafts, staged, write_json

FORMAT = 1
_OURS = ("facejax.json", "arrays")  # Anything else in such a folder is the user's.
_OVERHEAD = 1 << 14  # Bytes that Orbax may write about an array.


def save(folder: Path, tree: Any, description: dict[str, Any], overwrite: bool = False) -> None:
    """Write a private folder, whole or not at all, with `tree` in `arrays/` and `description` in `facejax.json`.

    With `overwrite` it may be a folder that facejax saved before. Files that the user has put there stay.
    """
    replacing = folder.exists() and any(folder.iterdir())
    if replacing and not overwrite:
        raise FacejaxError(f"{folder}: already exists; choose a new folder")
    if replacing:
        describe(folder)  # Refuses to delete anything that is not ours.
    with staged(folder.resolve(), private=True, over_folder=replacing) as draft, _checkpointer() as checkpointer:
        write_json(draft / "facejax.json", {"format": FORMAT, **description})
        tree = jax.tree.map(np.asarray, tree)
        _check_room(draft, sum(leaf.nbytes + _OVERHEAD for leaf in jax.tree.leaves(tree)))
        checkpointer.save(draft / "arrays", tree)
        checkpointer.wait_until_finished()
        if replacing:
            _copy_users_files(folder, draft)


def _copy_users_files(folder: Path, draft: Path) -> None:
    def ours(parent: str, names: list[str]) -> tuple[str, ...]:
        return _OURS if Path(parent) == folder else ()

    shutil.copytree(folder, draft, symlinks=True, ignore=ours, dirs_exist_ok=True)


def _check_room(folder: Path, size: int) -> None:
    """Orbax answers a full disk or quota with pages of tracebacks from its threads. This raises one `OSError`."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(size))


def _checkpointer() -> Any:
    """For this process alone: in a distributed run, the first holds the whole state."""
    import orbax.checkpoint as ocp  # A second to import, and not needed for the built-in model.

    me = jax.process_index()
    return ocp.StandardCheckpointer(multiprocessing_options=ocp.options.MultiprocessingOptions(me, {me}, "facejax"))


def model_folder(model: str | os.PathLike[str]) -> Path:
    """A run's `model/`, given the run's folder or that one."""
    folder = Path(model).expanduser().absolute()
    if not folder.is_dir():
        raise FacejaxError(f"{model}: no such model; give a run's folder")
    return folder / "model" if (folder / "model").is_dir() else folder


def is_saved(folder: Path) -> bool:
    """Whether the folder has anything that `save` writes."""
    return any((folder / name).exists() for name in _OURS)


def describe(folder: Path) -> dict[str, Any]:
    """The description that a folder was saved with."""
    try:
        description = json.loads((folder / "facejax.json").read_text(encoding="utf-8"))
        version = description.pop("format")
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise FacejaxError(f"{folder}: not saved by facejax, or its facejax.json is damaged") from None
    if version != FORMAT:
        raise FacejaxError(f"{folder}: format {version}, but this facejax reads format {FORMAT}; upgrade facejax")
    return description


def restore(folder: Path, like: Any) -> Any:
    """The stored tree, which must have the structure and shapes of `like`."""
    # Orbax checks a shape only against a ShapeDtypeStruct.
    here = jax.device_put(0, jax.local_devices()[0]).sharding
    target = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=here), like)
    try:
        with _checkpointer() as checkpointer:
            return checkpointer.restore(folder.absolute() / "arrays", target)
    except Exception as error:  # Orbax raises a bare Exception for a damaged array.
        raise FacejaxError(f"{folder}: damaged, or from another network: {str(error)[:200]}") from error


def saved_steps(folder: Path) -> list[int]:
    """The steps that have a checkpoint in `folder`, in order."""
    names = (path.parent.name for path in folder.glob("[0-9]*/facejax.json"))
    return sorted(int(name) for name in names if name.isdecimal())


def save_step(folder: Path, step: int, tree: Any, description: dict[str, Any] | None = None) -> None:
    """Add a checkpoint, and only then remove the older ones."""
    if step not in saved_steps(folder):
        save(folder / str(step), tree, {"step": step, **(description or {})})
    remove_steps(folder, before=step)


def remove_steps(folder: Path, before: float = math.inf) -> None:
    """Remove checkpoints, and whatever a killed run left half written. Other files stay, with their folders."""
    remove_drafts(folder)
    for older in (folder / str(step) for step in saved_steps(folder) if step < before):
        with draft_folder(folder) as discarded:
            for name in _OURS:
                with suppress(FileNotFoundError):
                    (older / name).rename(discarded / name)
        with suppress(OSError):
            older.rmdir()
    with suppress(OSError):
        folder.rmdir()
