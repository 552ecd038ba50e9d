"""What a preference is learned on: a network's features, in coordinates that a few faces can pin down."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from facejax.detection.align import head_crop
from facejax.detection.yunet_network import YUNET
from facejax.errors import FacejaxError
from facejax.interop.matlab import read_vgg_face
from facejax.interop.timm import read_timm, timm_file
from facejax.io.downloads import needing
from facejax.models.dlib_resnet import DlibLayers
from facejax.models.eigenfaces import Thumbnail
from facejax.models.scorers import Euclidean
from facejax.models.vgg import BLOCKS, VGGFeatures, layer_names, widths_of
from facejax.ops.distances import matmul
from facejax.ops.pca import principal_components
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import load_model

_MOST_FACES = 1000  # That the coordinates are taken from.


def default_features(data: object) -> str:
    """The features for this data, if the user names none."""
    return "pixels" if data == "demo" else "dlib-layers"  # The demo downloads nothing.


def load_features(name: str, weights: str = "") -> Embedder:
    """`dlib-layers`, `fc6`, `fc7`, `pixels`, or any model. `weights` is a file for VGG, or a folder for dlib."""
    if name == "dlib-layers":
        return replace(load_model(weights or "dlib").with_scorer(Euclidean()), network=DlibLayers(), mirror=False)
    if name == "pixels":
        return Embedder(
            Thumbnail(),
            {"network": {"params": {}}, "scorer": {}},
            head_crop(28, 23, precut=True),
            Euclidean(),
            mirror=False,
        )
    if name not in ("fc6", "fc7"):
        if name not in ("sface", "dlib") and not Path(name).expanduser().exists():
            raise FacejaxError(f"{name}: features are dlib-layers, fc6, fc7, pixels, or any model")
        return load_model(name)
    convolutions = [relu.replace("relu", "conv") for relu in layer_names(BLOCKS["vgg16"])]
    dense = ["fc6", "fc7"][: 1 + (name == "fc7")]
    network = VGGFeatures(name)
    if weights.lower().endswith(".mat"):
        params, mean = read_vgg_face(Path(weights).expanduser())
        network = network.clone(mean=mean, deviation=(1 / 255,) * 3)
    else:
        with needing(YUNET):
            params = read_timm(timm_file("vgg16", weights), "vgg16", convolutions + dense)
    tree = {
        "convolutions": {layer: params[layer] for layer in convolutions},
        **{layer: params[layer] for layer in dense},
    }
    network = network.clone(widths=widths_of(params), features=len(params["fc6"]["bias"]))
    return Embedder(
        network,
        {"network": {"params": jax.device_put(tree)}, "scorer": {}},
        head_crop(224, 224),
        Euclidean(),
        False,
        batch=4,
    )


class Basis(NamedTuple):
    """Coordinates in the span of the training faces. Weights never leave that span, so nothing is lost."""

    mean: Float[Array, " d"]
    axes: Float[Array, "k d"]

    def __call__(self, features: Float[Array | np.ndarray, "n d"]) -> Float[Array, "n k"]:
        return matmul(features - self.mean, self.axes.T)


def fit_basis(model: Embedder, features: Float[np.ndarray, "n d"], most: int = 256) -> Basis:
    """Up to `most` principal axes. Each block of features gets an equal share of a total variance of 1."""
    sample = features[:: len(features) // _MOST_FACES + 1]
    sizes = np.array(getattr(model.network, "blocks", features.shape[1:]))
    variances = np.add.reduceat(sample.var(0), np.cumsum(sizes) - sizes) * len(sizes)
    scale = np.repeat(1 / np.sqrt(variances + 1e-20), sizes).astype(np.float32)
    pca = principal_components(sample * scale, count=most)
    return Basis(pca.mean / scale, pca.axes * scale)
