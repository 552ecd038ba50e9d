"""The embedder: what every model is, once trained."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Num

from facejax.data.faceset import FaceSet
from facejax.data.samplers import People
from facejax.detection.align import Crop
from facejax.errors import FacejaxError
from facejax.io.images import white_level
from facejax.models.scorers import Cosine, Scorer
from facejax.ops.lowering import XLA_CONVOLUTIONS, jit_with_options
from facejax.process import refuse_if_forked
from facejax.progress import track
from facejax.recognition.calibration import Calibration, calibration_from


@dataclass(frozen=True, eq=False)
class Embedder:
    """A network with its variables, the crop that it expects, a distance, and thresholds for that distance."""

    network: nn.Module
    variables: dict[str, Any]  # Under "network" and "scorer".
    crop: Crop
    scorer: Scorer = dataclasses.field(default_factory=Cosine)
    mirror: bool = True  # Average the features of a face and its mirror image.
    calibration: Calibration | None = None
    name: str = ""  # What `load_model` finds it by.
    batch: int = 64
    zoom: float = 1.0  # With `mirror`, magnify one of the two views by this, so that their errors are less alike.

    def apply(
        self, variables: dict[str, Any], faces: Num[Array | np.ndarray, "n height width 3"]
    ) -> Float[Array, "n d"]:
        """Embed crops with values from 0 to 255, or floats from 0 to 1. It is pure, for `jit`, `grad` and `pmap`."""
        return _embed(self.network, self.scorer, self.mirror, self.zoom, variables, faces)

    def embed_crops(self, faces: Num[np.ndarray, "n height width 3"] | FaceSet) -> Float[np.ndarray, "n d"]:
        """Embed any number of crops, in batches of two fixed sizes so that nothing is compiled twice."""
        refuse_if_forked()
        pixels = faces.pixels if isinstance(faces, FaceSet) else _as_crops(faces).__getitem__
        if pixels(slice(0, 1)).shape[1:] != (self.crop.height, self.crop.width, 3):
            raise FacejaxError(f"this model takes crops of n × {self.crop.height} × {self.crop.width} × 3")
        if not len(faces):
            return np.empty((0, self.size), np.float32)
        size = 2 if len(faces) <= 2 else self.batch
        starts: Iterable[int] = range(0, len(faces), size)
        if isinstance(faces, FaceSet):
            starts = track(starts, "Embedding", -(-len(faces) // size))
        embed = partial(_embed_batch, self.network, self.scorer, self.mirror, self.zoom, self.variables)
        parts = [embed(_padded(pixels(slice(start, start + size)), size)) for start in starts]
        return np.concatenate(parts)[: len(faces)]

    def distances(self, a: Float[np.ndarray, "n d"], b: Float[np.ndarray, "n d"]) -> Float[np.ndarray, " n"]:
        """Row by row."""
        size = 1 if len(a) == 1 else min(512, self.scorer.block // math.prod(b.shape[1:-1]))
        blocks = ([_padded(x[start : start + size], size) for x in (a, b)] for start in range(0, len(a), size))
        return np.concatenate([_score(self.scorer, "__call__", self.variables["scorer"], *x) for x in blocks])[: len(a)]

    def pairwise(self, a: Float[np.ndarray, "n d"], b: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "n m"]:
        """Every row of `a` against every row of `b`."""
        result = np.empty((len(a), len(b)), np.float32)
        for rows, columns, tile in self.tiles(a, b):
            result[rows, columns] = tile
        return result

    def tiles(
        self, a: np.ndarray, b: np.ndarray, method: str = "pairwise"
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """A scorer's table a block at a time. Blocks are padded to powers of two, so few shapes are ever compiled."""
        width = min(1 << (len(b) - 1).bit_length(), 1024, self.scorer.block // 32)
        height = min(max(32, 1 << (len(a) - 1).bit_length()), self.scorer.block // width, 1 << 13)
        for i, j in product(range(0, len(a), height), range(0, len(b), width)):
            rows, columns = slice(i, i + height), slice(j, j + width)
            padded = _padded(a[rows], height), _padded(b[columns], width)
            tile = np.asarray(_score(self.scorer, method, self.variables["scorer"], *padded))
            yield rows, columns, tile[: len(a) - i, : len(b) - j]

    def with_scorer(self, scorer: Scorer, variables: dict[str, Any] | None = None) -> "Embedder":
        return replace(
            self, scorer=scorer, variables={**self.variables, "scorer": variables or {}}, calibration=None, name=""
        )

    def project(self, features: Float[np.ndarray, "n features"]) -> Float[np.ndarray, "n d"]:
        """Embeddings under this scorer, from the same network's embeddings under the cosine scorer."""
        return np.asarray(_score(self.scorer, "project", self.variables["scorer"], features))

    def calibrated(self, faces: FaceSet, embeddings: Float[np.ndarray, "n d"] | None = None) -> "Embedder":
        """The same model with thresholds from these people, who must be new to it."""
        chosen = _few_of_each(faces.labels(), limit=min(6000, 6 * int(self.scorer.block**0.5)))
        faces = faces[chosen]
        embeddings, labels = self.embed_crops(faces) if embeddings is None else embeddings[chosen], faces.labels()
        distinct = np.triu(np.ones((len(labels), len(labels)), bool), 1)
        table, same = self.pairwise(embeddings, embeddings), (labels[:, None] == labels)[distinct]
        return replace(
            self, calibration=calibration_from(table[distinct], same, faces.count_people(), float(table.min())), name=""
        )

    @property
    def thresholds(self) -> Calibration:
        if self.calibration is None:
            raise FacejaxError("this model has no threshold yet; call `calibrated` first")
        return self.calibration

    @property
    def threshold(self) -> float:
        return self.thresholds.threshold

    @cached_property
    def size(self) -> int:
        """The length of an embedding."""
        faces = jax.ShapeDtypeStruct((2, self.crop.height, self.crop.width, 3), np.uint8)
        return jax.eval_shape(self.apply, self.variables, faces).shape[1]

    def description(self) -> dict[str, Any]:
        """Everything but the variables that decides an embedding or a distance, as plain JSON values."""
        modules = {"network": describe_module(self.network), "scorer": describe_module(self.scorer)}
        return {**modules, "crop": dataclasses.asdict(self.crop), "mirror": self.mirror, "zoom": self.zoom}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models whose embeddings may be compared. Calibrating anew leaves it as it is."""
        total = hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode())
        for leaf in jax.tree.leaves(self.variables):
            total.update(np.asarray(leaf).tobytes())
        return total.hexdigest()[:16]


def describe_module(module: nn.Module) -> dict[str, Any]:
    """A module's class and settings."""
    settings = {}
    for field in dataclasses.fields(module):
        value = getattr(module, field.name)
        # A setting that came after a release is left out at its default, so that stored fingerprints stay valid.
        if field.name not in ("parent", "name") and not (field.metadata.get("optional") and value == field.default):
            settings[field.name] = value
    return {"kind": type(module).__name__, **settings}


def _as_crops(faces: Any) -> np.ndarray:
    """As bytes, or as floats from 0 to 255."""
    crops = np.asarray(faces)
    if crops.dtype == np.uint8 or not crops.size:
        return crops
    try:
        return crops.astype(np.float32) * np.float32(255 / white_level(crops))
    except ValueError as error:
        raise FacejaxError(f"crops: {error}") from None


def _from_0_to_255(faces: Array) -> Array:
    """Nothing can be refused under `jit`, and unscaled, floats from 0 to 1 would all be the same black face."""
    if not jnp.issubdtype(faces.dtype, jnp.floating):
        return faces.astype(jnp.float32)
    faces = faces.astype(jnp.float32)
    return jnp.where(faces.max((1, 2, 3), keepdims=True) < 1.001, 255 * faces, faces)


@jax.jit(static_argnums=(0, 1, 2, 3))
def _embed(
    network: nn.Module, scorer: Scorer, mirror: bool, zoom: float, variables: dict[str, Any], faces: Array
) -> Array:
    faces = _from_0_to_255(faces)
    with jax.default_matmul_precision("highest"):  # The same face must embed alike on every device.
        features: Any = network.apply(
            variables["network"], jnp.concatenate([_magnified(faces, zoom), faces[:, :, ::-1]]) if mirror else faces
        )
    if mirror:
        features = (features[: len(faces)] + features[len(faces) :]) / 2
    return jnp.asarray(scorer.apply(variables["scorer"], features, method="project"))


# JAX takes options only at the outermost `jit`, and `apply` may be inside a user's.
_embed_batch = jit_with_options(XLA_CONVOLUTIONS, static_argnums=(0, 1, 2, 3))(_embed)


def _magnified(faces: Array, zoom: float) -> Array:
    """About a point a sixth of the way in from the top left, the best of those tried on LFW View 1."""
    if zoom == 1:
        return faces
    shift = jnp.array(faces.shape[1:3]) * (1 - zoom) / 6
    return jax.image.scale_and_translate(faces, faces.shape, (1, 2), jnp.full(2, zoom), shift, "cubic")


@jax.jit(static_argnums=(0, 1))
def _score(scorer: Scorer, method: str, variables: dict[str, Any], *arrays: Array) -> Any:
    return scorer.apply(variables, *arrays, method=method)


def _padded(x: np.ndarray, length: int) -> np.ndarray:
    """With copies of the last row, which change no minimum."""
    return x if len(x) == length else np.concatenate([x, np.repeat(x[-1:], length - len(x), 0)])


def _few_of_each(labels: Int[np.ndarray, " n"], limit: int) -> np.ndarray:
    """Up to `limit` photographs: two of each person who has two, then one of everybody else, then up to ten each."""
    groups = People(labels)
    rank = groups.ranks()
    turn = np.where((groups.counts[labels] > 1) & (rank < 2), -1, rank)
    return np.sort(np.lexsort((labels, turn))[: min(limit, np.sum(rank < 10))])
