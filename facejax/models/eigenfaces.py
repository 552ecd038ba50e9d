"""Eigenfaces (Turk and Pentland 1991)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.ops.distances import matmul
from facejax.ops.patches import to_grey


def equalise(grey: Float[Array, " pixels"]) -> Float[Array, " pixels"]:
    """Histogram equalisation of one face with values from 0 to 255."""
    levels = jnp.clip(jnp.rint(grey), 0, 255).astype(jnp.int32)
    below = jnp.cumsum(jnp.bincount(levels, length=256))
    below -= below[levels.min()]
    return (255 * below / jnp.maximum(below[-1], 1))[levels]


def face_vectors(faces: Float[Array, "batch height width 3"], equalised: bool) -> Float[Array, "batch pixels"]:
    """Each face's grey pixels as one row."""
    grey = to_grey(faces).reshape(len(faces), -1)
    return jax.vmap(equalise)(grey) if equalised else grey


class Thumbnail(nn.Module):
    """The grey pixels themselves, which need no weights."""

    def __call__(self, faces: Float[Array, "batch height width 3"]) -> Float[Array, "batch pixels"]:
        return face_vectors(faces, equalised=False)


class Eigenfaces(nn.Module):
    """A face's coordinates along the principal components of the training faces."""

    pixels: int
    components: int
    equalised: bool = False

    def setup(self) -> None:
        """The mean face, and an eigenface in each row of `axes`."""
        self.mean = self.param("mean", nn.initializers.zeros, (self.pixels,))
        self.axes = self.param("axes", nn.initializers.zeros, (self.components, self.pixels))

    def __call__(self, faces: Float[Array, "batch height width 3"]) -> Float[Array, "batch components"]:
        return matmul(face_vectors(faces, self.equalised) - self.mean, self.axes.T)

    def reconstruct(self, coordinates: Float[Array, "batch k"]) -> Float[Array, "batch pixels"]:
        """The mean face plus the first k eigenfaces at these coordinates."""
        return matmul(coordinates, self.axes[: coordinates.shape[-1]]) + self.mean
