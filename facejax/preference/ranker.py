"""One person's taste, as a model that ranks new photographs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError
from facejax.io import checkpoints
from facejax.io.folders import as_list
from facejax.io.images import ImageLike, Images
from facejax.models.preference import DenseHead
from facejax.models.registry import from_description, stored_description
from facejax.preference.features import Basis, load_features
from facejax.preference.fitting import Head
from facejax.recognition.embedder import Embedder
from facejax.recognition.photos import checked, embed_photos


@dataclass(frozen=True)
class Ranker:
    """One person's taste: a feature network, coordinates for its features, and a head that compares two faces."""

    features: Embedder
    basis: Basis
    head: Head
    reference: Float[np.ndarray, "n k"]  # Some training faces, which scores are measured against.

    def scores_of(self, embeddings: Float[np.ndarray, "n d"]) -> Float[np.ndarray, " n"]:
        """Each face's mean logit against the reference faces: above 0 is better liked than they are."""
        return np.array(
            [
                self.head(np.broadcast_to(row, self.reference.shape), self.reference).mean()
                for row in np.asarray(self.basis(embeddings))
            ]
        )

    def scores(self, images: Images, *, aligned: Aligned = False) -> Float[np.ndarray, " n"]:
        """`scores_of` each photograph's subject."""
        return self.scores_of(self._embed(as_list(images), aligned))

    def compare(self, first: ImageLike, second: ImageLike, *, aligned: Aligned = False) -> float:
        """Above 0 if the first face would be chosen. Swapping the two negates it."""
        a, b = (self.basis(self._embed([image], aligned)) for image in (first, second))
        return float(self.head(a, b)[0])

    def _embed(self, images: Sequence[ImageLike], aligned: Aligned) -> Float[np.ndarray, "n d"]:
        """A taste may have been learned on images of any framing, so `aligned` is taken on trust."""
        photos = embed_photos(images, self.features, aligned=aligned, check_crops=False)
        return np.reshape([checked(photo).embeddings[0] for photo in photos], (-1, self.features.size))


def rank(
    model: Ranker | str | os.PathLike[str], images: Images, *, aligned: Aligned = False
) -> list[tuple[ImageLike, float]]:
    """The photographs with their scores, the most preferred first."""
    listed = as_list(images)
    ranker = model if isinstance(model, Ranker) else load_ranker(model)
    return sorted(zip(listed, ranker.scores(listed, aligned=aligned).tolist(), strict=True), key=lambda pair: -pair[1])


def save_ranker(ranker: Ranker, folder: Path, features: str, weights: str) -> None:
    """`features` and `weights` are as for `load_features`. The network itself is stored only if it was fine-tuned."""
    arrays: dict[str, Any] = {
        "basis": ranker.basis._asdict(),
        "head": ranker.head.params,
        "reference": ranker.reference,
    }
    if isinstance(ranker.head.module, DenseHead):
        arrays["network"] = ranker.features.variables["network"]
    description = {
        "features": str(Path(features).expanduser().absolute()) if Path(features).expanduser().exists() else features,
        "weights": weights and str(Path(weights).expanduser().absolute()),
        "fingerprint": ranker.features.fingerprint,
        "head": stored_description(ranker.head.module),
        "shapes": jax.tree.map(lambda x: list(x.shape), arrays),
    }
    checkpoints.save(folder, arrays, description, overwrite=True)


def load_ranker(model: str | os.PathLike[str]) -> Ranker:
    """From a preference run's folder, or its `model/`."""
    folder = checkpoints.model_folder(model)
    stored = checkpoints.describe(folder)
    if "head" not in stored:
        raise FacejaxError(f"{model}: not a preference model; train one with `python -m experiments.preference`")
    like = jax.tree.map(
        lambda shape: jax.ShapeDtypeStruct(shape, np.float32), stored["shapes"], is_leaf=lambda x: isinstance(x, list)
    )
    arrays = checkpoints.restore(folder, like)
    features = load_features(stored["features"], stored["weights"])
    if "network" in arrays:
        features = replace(features, variables={**features.variables, "network": arrays["network"]})
    if features.fingerprint != stored["fingerprint"]:
        raise FacejaxError(
            f"{model} was trained on other weights than {stored['weights'] or stored['features']} now holds"
        )
    module = from_description(stored["head"])
    return Ranker(features, Basis(**arrays["basis"]), Head(module, arrays["head"]), np.asarray(arrays["reference"]))
