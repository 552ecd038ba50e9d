"""The embedder: what every model is, once trained."""

import dataclasses
import hashlib
import json
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

from facejax.data.faceset import FaceSet
from facejax.data.people import few_of_each
from facejax.detection.align import Crop
from facejax.detection.appearance import Quality
from facejax.detection.detectors import DetectorLike
from facejax.detection.templates import crop_template
from facejax.errors import FacejaxError
from facejax.io.images import white_level
from facejax.io.parallel import map_in_threads
from facejax.io.traces import traced_once
from facejax.models.calling import init_network, run_network
from facejax.models.dlib_resnet import DlibResNet
from facejax.models.graph.network import GraphNetwork
from facejax.models.registry import create_network, identifying_description, settings_of
from facejax.models.scorers import Cosine, Scorer
from facejax.ops.compiling import jit_inference
from facejax.ops.distances import at_least_float32
from facejax.process import refuse_if_forked
from facejax.progress import track
from facejax.recognition.calibration import ENOUGH_PEOPLE, Calibration, calibration_from, check_people, stricter_of
from facejax.recognition.flaws import Flaws, combined, measure_flaws

_CALIBRATION_FACES = 6000
_FLAW_PEOPLE = 1000
_SLOW_TO_TRACE = (GraphNetwork, DlibResNet)
_CALIBRATION_TILES = 6  # The table of all their distances is at most this many of the scorer's blocks across.


@dataclass(frozen=True, eq=False, repr=False)
class Embedder:
    """A network with its variables, the crop that it expects, a distance, and thresholds for that distance.

    `load_model` and `new_model` make one. It never changes: training and calibrating return another.
    """

    network: nn.Module
    variables: dict[str, Any]  # Under "network" and "scorer".
    crop: Crop
    scorer: Scorer = dataclasses.field(default_factory=Cosine)
    mirror: bool = True  # Average the features of a face and its mirror image.
    calibration: Calibration | None = None
    name: str = ""  # What `load_model` finds it by.
    batch: int = 64
    zoom: float = 1.0  # With `mirror`, magnify one of the two views by this, so that their errors are less alike.
    detector: DetectorLike = None  # What finds its faces, if not YuNet.

    def apply(
        self, variables: dict[str, Any], faces: Num[Array | np.ndarray, "n height width 3"]
    ) -> Float[Array, "n d"]:
        """Embed crops with values from 0 to 255, or floats from 0 to 1. It is pure, for `jit`, `grad` and `pmap`."""
        return _embed(self.network, self.scorer, self.mirror, self.zoom, variables, faces)[0]

    def embed_crops(self, faces: Num[np.ndarray, "n height width 3"] | FaceSet) -> Float[np.ndarray, "n d"]:
        """Embed any number of crops, in batches of two fixed sizes so that nothing is compiled twice."""
        return self._embed_with_lengths(faces)[0]

    def embed_and_judge(
        self, crops: Num[np.ndarray, "n height width 3"], appearances: Sequence[Quality]
    ) -> tuple[Float[np.ndarray, "n d"], list[Quality]]:
        """The embeddings, and each face's quality: what its pixels show or what the model sees, whichever is worse."""
        embeddings, lengths = self._embed_with_lengths(crops)
        return embeddings, [*map(combined, appearances, self.judge(embeddings, lengths), strict=True)]

    def judge(self, embeddings: Float[np.ndarray, "n d"], lengths: np.ndarray | None = None) -> list[Quality]:
        """Each face's quality as the model sees it. One that was calibrated on few people sees no flaw."""
        flaws = self.calibration and self.calibration.flaws
        return flaws.judge(embeddings, lengths) if flaws else [Quality(1.0)] * len(embeddings)

    def _embed_with_lengths(self, faces: np.ndarray | FaceSet) -> tuple[np.ndarray, np.ndarray]:
        refuse_if_forked()
        pixels: Any = faces.pixels if isinstance(faces, FaceSet) else _as_crops(faces).__getitem__
        if pixels(slice(0, 1)).shape[1:] != (self.crop.height, self.crop.width, 3):
            raise FacejaxError(f"this model takes crops of n × {self.crop.height} × {self.crop.width} × 3")
        if not len(faces):
            return np.empty((0, self.size), np.float32), np.empty(0, np.float32)
        size = 2 if len(faces) <= 2 else self.batch
        starts = range(0, len(faces), size)
        parts = self._embed_batches(_padded(pixels(slice(start, start + size)), size) for start in starts)
        if isinstance(faces, FaceSet):
            parts = track(parts, "Embedding", len(starts))
        embeddings, lengths = (np.concatenate(column)[: len(faces)] for column in zip(*parts, strict=True))
        return embeddings, lengths

    def _embed_batches(self, batches: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A batch for each core, which is faster than all cores on each batch."""
        device = jax.config.values["jax_default_device"]  # The caller's choice holds only in its own thread.
        embed_batch = partial(_embed_batch, self.network, self.scorer, self.mirror, self.zoom, self.variables)

        def embed(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            with jax.default_device(device):
                return jax.device_get(embed_batch(batch))

        yield embed(next(batches))  # Alone, so that it is compiled once.
        yield from map_in_threads(embed, batches)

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
            rows = slice(i, i + height)
            columns = slice(j, j + width)
            padded = _padded(a[rows], height), _padded(b[columns], width)
            tile = np.asarray(_score(self.scorer, method, self.variables["scorer"], *padded))
            yield rows, columns, tile[: len(a) - i, : len(b) - j]

    def with_scorer(self, scorer: Scorer, variables: dict[str, Any] | None = None) -> "Embedder":
        """The same network under another scorer, with that scorer's variables and no thresholds."""
        return replace(
            self, scorer=scorer, variables={**self.variables, "scorer": variables or {}}, calibration=None, name=""
        )

    def project(self, features: Float[np.ndarray, "n features"]) -> Float[np.ndarray, "n d"]:
        """Embeddings under this scorer, from the same network's embeddings under the cosine scorer."""
        return np.asarray(_score(self.scorer, "project", self.variables["scorer"], features))

    def calibrated(self, faces: FaceSet, embeddings: Float[np.ndarray, "n d"] | None = None) -> "Embedder":
        """The same model with thresholds from these people, who must be new to it.

        With 100 people or more it also learns its poor faces. Fewer can only tighten thresholds that came from more.
        """
        check_people(faces.count_people())
        affordable = _CALIBRATION_TILES * math.isqrt(self.scorer.block)  # Fewer for a scorer that is slow.
        chosen = few_of_each(faces.labels(), limit=min(_CALIBRATION_FACES, affordable))
        faces = faces[chosen]
        embeddings = self.embed_crops(faces) if embeddings is None else embeddings[chosen]
        labels = faces.labels()
        distinct = np.triu(np.ones((len(labels), len(labels)), bool), 1)
        table = self.pairwise(embeddings, embeddings)
        same = (labels[:, None] == labels)[distinct]
        calibration = calibration_from(table[distinct], same, faces.count_people(), float(table.min()))
        if known := self.calibration:
            calibration = replace(calibration, flaws=known.flaws, fragility=known.fragility)
        if faces.count_people() >= ENOUGH_PEOPLE:
            calibration = replace(calibration, flaws=self.measure_flaws(faces))
        elif known:
            calibration = stricter_of(known, calibration)
        return replace(self, calibration=calibration, name="")

    def measure_flaws(self, faces: FaceSet) -> Flaws:
        """How this model's poor faces differ from its good ones, on one photograph of each of these people."""
        one_of_each = np.unique(faces.people, return_index=True)[1][:_FLAW_PEOPLE]
        return measure_flaws(self._embed_with_lengths, faces.pixels(one_of_each), self.crop)

    @property
    def thresholds(self) -> Calibration:
        """The calibration, which the model must have."""
        if self.calibration is None:
            raise FacejaxError(
                f"{self.name or 'this model'} has no thresholds yet. Measure them once, on LFW or on a folder of "
                f"people: facejax calibrate lfw --model {shlex.quote(self.name or 'MODEL')} -o NEW_MODEL"
            )
        return self.calibration

    @property
    def threshold(self) -> float:
        """The largest distance at which two faces count as one person."""
        return self.thresholds.threshold

    @cached_property
    def size(self) -> int:
        """The length of an embedding."""
        faces = jax.ShapeDtypeStruct((2, self.crop.height, self.crop.width, 3), np.uint8)
        return jax.eval_shape(self.apply, self.variables, faces).shape[1]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models whose embeddings may be compared. Calibrating anew leaves it as it is.

        It covers the weights and this description, whose form is part of the stored format.
        """
        description = {
            "network": identifying_description(self.network),
            "scorer": identifying_description(self.scorer),
            "crop": describe_crop(self.crop),
            "mirror": self.mirror,
            "zoom": self.zoom,
        }
        total = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for leaf in jax.tree.leaves(self.variables):
            total.update(np.asarray(leaf).tobytes())
        return total.hexdigest()[:16]

    def __repr__(self) -> str:
        network, scorer = (identifying_description(module)["kind"] for module in (self.network, self.scorer))
        parts = [
            f"{network} on {self.crop.height} × {self.crop.width} faces",
            f"{sum(np.size(leaf) for leaf in jax.tree.leaves(self.variables)):,} weights",
            f"{scorer} scorer",
            f"threshold {self.threshold:.4g}" if self.calibration else "not calibrated",
        ]
        return f"Embedder({', '.join(([self.name] if self.name else []) + parts)})"


def new_model(network: nn.Module | str, crop: Crop | str, *, seed: int = 0, mirror: bool = True) -> Embedder:
    """An untrained model, compared by cosine distance.

    Args:
        network: A Flax Linen module, as `register_network` describes it, or a registered one's name.
        crop: The faces that it takes: a training set's `crop`, or a template's name.
        seed: For the starting weights.
        mirror: Embed a face as the mean of its own features and its mirror image's.

    >>> new_model("CompactNet", "arcface")
    Embedder(CompactNet on 112 × 112 faces, 224,512 weights, Cosine scorer, not calibrated)
    """
    network = create_network(network) if isinstance(network, str) else network
    crop = crop_template(crop) if isinstance(crop, str) else crop
    if not isinstance(network, nn.Module):
        raise FacejaxError(f"a network is an instance of flax.linen.Module, not {network!r}")
    faces = jnp.zeros((2, crop.height, crop.width, 3))
    features = jax.eval_shape(lambda: init_network(network, jax.random.key(seed), faces)[0])
    if getattr(features, "ndim", None) != 2 or len(features) != len(faces):
        shape = jax.tree.map(jnp.shape, features)
        raise FacejaxError(f"a network must return one array of batch × features; for 2 faces this gives {shape}")
    variables = jax.jit(lambda key: init_network(network, key, faces)[1])(jax.random.key(seed))
    return Embedder(network, {"network": variables, "scorer": {}}, crop, mirror=mirror)


def describe_crop(crop: Crop) -> dict[str, Any]:
    """A crop as plain JSON values. A field that format 1 lacks is left out at its default, so galleries stay valid."""
    return settings_of(crop, always=("height", "width", "landmarks", "by_eyes", "precut"))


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
) -> tuple[Array, Array]:
    return embed_pixels(network, scorer, mirror, zoom, variables, _from_0_to_255(faces))


def embed_pixels(
    network: nn.Module, scorer: Scorer, mirror: bool, zoom: float, variables: dict[str, Any], faces: Array
) -> tuple[Float[Array, "n d"], Float[Array, " n"]]:
    """What an `Embedder` with these parts makes of crops from 0 to 255, and the lengths of their features."""
    with jax.default_matmul_precision("highest"):  # The same face must embed alike on every device.
        views = jnp.concatenate([_magnified(faces, zoom), faces[:, :, ::-1]]) if mirror else faces
        features = run_network(network, variables["network"], views)
    features = at_least_float32(features)
    if mirror:
        features = (features[: len(faces)] + features[len(faces) :]) / 2
    return jnp.asarray(scorer.apply(variables["scorer"], features, method="project")), jnp.linalg.norm(features, axis=1)


# JAX takes options only at the outermost `jit`, and `apply` may be inside a user's.
@jit_inference(static_argnums=(0, 1, 2, 3))
def _embed_batch(
    network: nn.Module, scorer: Scorer, mirror: bool, zoom: float, variables: dict[str, Any], faces: Array
) -> tuple[Array, Array]:
    embed = partial(_embed, network, scorer, mirror, zoom)
    if type(network) in _SLOW_TO_TRACE and type(scorer) is Cosine:
        return traced_once(embed, repr((type(network), settings_of(network, None), mirror, zoom)), variables, faces)
    return embed(variables, faces)


def _magnified(faces: Array, zoom: float) -> Array:
    """About a point a sixth of the way in from the top left, which was chosen on LFW View 1."""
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
