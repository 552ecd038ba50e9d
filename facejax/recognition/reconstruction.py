"""A face as an Eigenfaces model sees it."""

import numpy as np
from jaxtyping import Float, UInt8

from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError
from facejax.io.images import ImageLike
from facejax.models.eigenfaces import Eigenfaces
from facejax.recognition.embedder import Embedder
from facejax.recognition.photos import checked, embed_photos
from facejax.recognition.store import ModelLike, load_model


def reconstruct(
    image: ImageLike, model: ModelLike, *, components: int | None = None, aligned: Aligned = False
) -> UInt8[np.ndarray, "height width"]:
    """The mean face plus the first `components` eigenfaces (default: all), at the photograph's coordinates."""
    embedder = load_model(model)
    if not isinstance(embedder.network, Eigenfaces):
        raise FacejaxError(
            "only an Eigenfaces model can reconstruct a face; train one with `python -m experiments.eigenfaces`"
        )
    if components is not None and not 0 <= components <= embedder.network.components:
        raise FacejaxError(f"this model has {embedder.network.components} components")
    (result,) = embed_photos([image], embedder, aligned=aligned)
    return reconstruct_crops(embedder, checked(result).crops, components)[0]


def reconstruct_crops(
    model: Embedder, crops: Float[np.ndarray, "n height width 3"], components: int | None
) -> UInt8[np.ndarray, "n height width"]:
    """`reconstruct` for faces that are aligned already."""
    variables = model.variables["network"]
    coordinates = np.asarray(model.network.apply(variables, crops.astype(np.float32)))
    pixels = np.asarray(model.network.apply(variables, coordinates[:, :components], method="reconstruct"))
    return np.clip(np.rint(pixels), 0, 255).astype(np.uint8).reshape(crops.shape[:3])
