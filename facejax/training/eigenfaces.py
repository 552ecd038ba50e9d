"""Fitting Eigenfaces."""

import jax
import numpy as np

from facejax.data.faceset import FaceSet
from facejax.errors import FacejaxError
from facejax.models.eigenfaces import Eigenfaces, face_vectors
from facejax.models.scorers import Cosine, Euclidean
from facejax.ops.pca import Components, principal_components
from facejax.recognition.embedder import Embedder

_SCORERS = {"euclidean": Euclidean, "cosine": Cosine}


def fit_eigenfaces(
    faces: FaceSet,
    *,
    energy: float = 0.95,
    components: int = 0,
    equalise: bool = False,
    mirror: bool = True,
    distance: str = "euclidean",
    most_faces: int = 4000,
) -> tuple[Embedder, Components]:
    """The model, not yet calibrated, from at most `most_faces` faces spread evenly over the set."""
    if distance not in _SCORERS:
        raise FacejaxError(f"distance is {' or '.join(_SCORERS)}, not {distance!r}")
    sample = np.linspace(0, len(faces) - 1, min(len(faces), max(2, most_faces))).round().astype(int)
    vectors = jax.jit(face_vectors, static_argnums=1)(faces.pixels(sample), equalise)
    pca = principal_components(vectors, energy=energy, count=components or None)
    variables = {"network": {"params": {"mean": pca.mean, "axes": pca.axes}}, "scorer": {}}
    return Embedder(
        Eigenfaces(vectors.shape[1], len(pca.axes), equalise), variables, faces.crop, _SCORERS[distance](), mirror
    ), pca
