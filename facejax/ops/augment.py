"""Random changes of pose and light, on the device.

Each change is drawn for one face from a key of its own. Positions are (x, y) from the face's centre, in face widths.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from facejax.ops.cpu.gather import four_neighbours
from facejax.ops.cpu.xla import materialised

# The largest changes at a strength of 1.
_TURN = 0.12  # Radians.
_ZOOM = 0.07
_STRETCH = 0.04
_SHIFT = 0.035
_SIDE_LIGHT = 0.5  # The change of brightness from one side of the face to the other.
_TINT = 0.06
_OCCLUSION_FROM = 0.3  # The strength at which faces begin to be partly hidden.
_OCCLUSION_GREY = 110.0


@dataclass(frozen=True)
class Augmentation:
    """Mirror, turn, zoom, shift and relight each face, and hide a part of some.

    Any function of a random key for each face and the faces as bytes will do in its place.

    Args:
        strength: Scales every change. At 1, a face turns by up to 7° and a third of the faces are partly hidden.
            At 0 nothing changes.
    """

    strength: float = 1.0

    def __call__(self, keys: PRNGKeyArray, faces: UInt8[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
        """The changed faces, with values from 0 to 255."""
        if not self.strength:
            return faces.astype(jnp.float32)
        changes = jax.vmap(lambda key: random_change(key, self.strength), out_axes=-1)(keys)
        return apply_changes(materialised(changes), faces)


def mirror_half(keys: PRNGKeyArray, faces: UInt8[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """Mirror each face with a chance of one in two. It is all that InsightFace's recipes do."""
    mirrored = jax.vmap(jax.random.bernoulli)(keys)
    return jnp.where(mirrored[:, None, None, None], faces[:, :, ::-1], faces).astype(jnp.float32)


class Change(NamedTuple):
    """What happens to one face."""

    matrix: Float[Array, "2 2"]  # With `shift`, takes a position in the result to where it is read from.
    shift: Float[Array, "2"]
    side_light: Float[Array, "2"]  # The slope of brightness, across and down.
    tint: Float[Array, "3"]  # A factor for each colour.
    hidden_centre: Float[Array, "2"]
    hidden_radius: Float[Array, "2"]  # Half the box's width and height; zero if nothing is hidden.


def random_change(key: PRNGKeyArray, strength: float) -> Change:
    """Draw every part of one face's change."""
    mirror_key, turn_key, zoom_key, shift_key, light_key, tint_key, hiding_key = jax.random.split(key, 7)
    return Change(
        random_mirror(mirror_key)[:, None] * random_turn(turn_key, strength) * random_zoom(zoom_key, strength),
        _uniform(shift_key, _SHIFT * strength, 2),
        _uniform(light_key, _SIDE_LIGHT * strength, 2),
        1 + _uniform(tint_key, _TINT * strength, 3),
        *random_occlusion(hiding_key, strength),
    )


def random_mirror(key: PRNGKeyArray) -> Float[Array, "2"]:
    """Factors for x and y that mirror half of all faces."""
    return jnp.array([jnp.where(jax.random.bernoulli(key), -1.0, 1.0), 1.0])


def random_turn(key: PRNGKeyArray, strength: float) -> Float[Array, "2 2"]:
    """A rotation matrix."""
    (angle,) = _uniform(key, _TURN * strength, 1)
    return jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])


def random_zoom(key: PRNGKeyArray, strength: float) -> Float[Array, "2"]:
    """Factors for x and y, which differ a little, so that the face is also stretched."""
    zoom, stretch = _uniform(key, strength, 2)
    return jnp.exp(_ZOOM * zoom + _STRETCH * stretch * jnp.array([1, -1]))


def random_occlusion(key: PRNGKeyArray, strength: float) -> tuple[Float[Array, "2"], Float[Array, "2"]]:
    """The centre and radius of a box to hide."""
    happens_key, centre_key, size_key = jax.random.split(key, 3)
    happens = jax.random.bernoulli(happens_key, (strength - _OCCLUSION_FROM) / 2)
    radius = jax.random.uniform(size_key, (2,), minval=0.06, maxval=0.22)
    return _uniform(centre_key, 0.5, 2), happens * radius


def apply_changes(changes: Change, faces: UInt8[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """Change each face. The batch is the last axis of every array here, as it is in the networks."""
    _, height, width, _ = faces.shape
    middle_row = (height - 1) / 2
    middle_column = (width - 1) / 2
    y = (jnp.arange(height)[:, None, None] - middle_row) / width
    x = (jnp.arange(width)[:, None] - middle_column) / width

    source_x = changes.matrix[0, 0] * x + changes.matrix[0, 1] * y + changes.shift[0]
    source_y = changes.matrix[1, 0] * x + changes.matrix[1, 1] * y + changes.shift[1]
    moved = sample(faces, middle_row + source_y * width, middle_column + source_x * width)

    brightness = 1 + changes.side_light[0] * x + changes.side_light[1] * y
    relit = jnp.minimum(moved * brightness * changes.tint[:, None, None], 255)

    within_width = jnp.abs(x - changes.hidden_centre[0]) < changes.hidden_radius[0]
    within_height = jnp.abs(y - changes.hidden_centre[1]) < changes.hidden_radius[1]
    changed = jnp.where(within_width & within_height, _OCCLUSION_GREY, relit)
    return materialised(changed).transpose(3, 1, 2, 0)


def sample(
    faces: UInt8[Array, "n h w 3"], rows: Float[Array, "i j n"], columns: Float[Array, "i j n"]
) -> Float[Array, "3 i j n"]:
    """Bilinear interpolation. Beyond the edge, the edge repeats."""
    _, height, width, _ = faces.shape
    rows = jnp.clip(rows, 0, height - 1)
    columns = jnp.clip(columns, 0, width - 1)
    top = jnp.minimum(jnp.floor(rows), height - 2)
    left = jnp.minimum(jnp.floor(columns), width - 2)
    top_left, top_right, bottom_left, bottom_right = four_neighbours(faces, top.astype(int), left.astype(int))
    rightward, downward = materialised((columns - left, rows - top))
    upper = top_left + (top_right - top_left) * rightward
    lower = bottom_left + (bottom_right - bottom_left) * rightward
    return upper + (lower - upper) * downward


def _uniform(key: PRNGKeyArray, limit: float, count: int) -> Array:
    return jax.random.uniform(key, (count,), minval=-limit, maxval=limit)
