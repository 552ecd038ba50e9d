"""Embeddings that users keep: the `.npz` files of `facejax embed`, and checks that they are a model's own."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from facejax.detection.face import Face
from facejax.errors import FacejaxError
from facejax.recognition.embedder import Embedder
from facejax.recognition.pretrained import refuse_the_others
from facejax.recognition.store import ModelLike, load_model


class Row(NamedTuple):
    """One face of a photograph."""

    path: str
    face: Face
    embedding: Float[np.ndarray, " d"]
    quality: float


def write_embeddings(path: Path, model: Embedder, rows: Sequence[Row]) -> None:
    """Write the rows as columns."""
    with path.open("wb") as file:
        np.savez(
            file,
            model=model.fingerprint,
            model_name=model.name,
            paths=np.array([row.path for row in rows], str),
            embeddings=np.array([row.embedding for row in rows] or np.empty((0, model.size)), np.float32),
            boxes=np.reshape([row.face.box for row in rows], (-1, 4)),
            landmarks=np.reshape([row.face.landmarks for row in rows], (-1, 5, 2)),
            scores=np.array([row.face.score for row in rows], float),
            qualities=np.array([row.quality for row in rows], float),
        )


def load_embeddings(file: str | os.PathLike[str], model: ModelLike = None) -> dict[str, np.ndarray]:
    """The arrays that `facejax embed` wrote, by name, if `model` made them.

    Embeddings of two models cannot be compared, even where they are of one length.

    Args:
        file: The `.npz` file.
        model: What `load_model` takes: the model that they are to be used with, such as a gallery's `model`.
    """
    try:
        with np.load(Path(file).expanduser()) as stored:
            arrays = dict(stored)
        fingerprint = str(arrays["model"])
    except OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile:
        raise FacejaxError(f"{file}: missing, or not written by `facejax embed`") from None
    embedder = load_model(model)
    if fingerprint != embedder.fingerprint:
        raise FacejaxError(
            f"{file} was made with {arrays.get('model_name') or 'another model'} ({fingerprint}), not "
            f"{embedder.name or 'this one'} ({embedder.fingerprint}); give that model, or embed the photographs again"
        )
    return arrays


def checked_embeddings(model: Embedder, embeddings: np.ndarray) -> Float[np.ndarray, "n d"]:
    """As float32, unless they plainly cannot be this model's."""
    rows = np.asarray(embeddings, np.float32)
    if rows.ndim != 2 or rows.shape[1] != model.size or not np.isfinite(rows).all():
        raise FacejaxError(f"expected finite embeddings of n × {model.size}, not {rows.shape}")
    if model.scorer.unit_length and not np.allclose(np.einsum("nd,nd->n", rows, rows), 1, atol=1e-3):
        raise FacejaxError("this model's embeddings have length 1, and these do not")
    refuse_the_others(model, rows)
    return rows


def checked_qualities(qualities: Sequence[float], count: int) -> list[float]:
    """As a list, if there is one from 0 to 1 for each of `count` embeddings."""
    values = np.asarray(qualities, float)
    if values.shape != (count,) or not np.all((values >= 0) & (values <= 1)):
        raise FacejaxError(f"expected a quality from 0 to 1 for each of the {count} embeddings")
    return values.tolist()
