"""Random changes of pose and light, on the device. The work is done with the batch last, as the networks' is."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, UInt8


def augment(keys: PRNGKeyArray, faces: UInt8[Array, "n h w 3"], strength: float = 1.0) -> Float[Array, "n h w 3"]:
    """Mirror, turn, stretch, shift and relight each face by its own key, and hide a part of some."""
    if not strength:
        return faces.astype(jnp.float32)
    _, height, width, _ = faces.shape
    draw = jax.vmap(lambda key: jax.random.uniform(key, (16,), minval=-1, maxval=1), out_axes=1)(keys)
    angle, zoom, stretch, right, down, light_x, light_y = draw[:7] * strength
    wider, taller = jnp.exp(0.07 * zoom + 0.04 * stretch), jnp.exp(0.07 * zoom - 0.04 * stretch)
    draw, wider, taller, cos, sin = lax.optimization_barrier(
        (draw, wider, taller, jnp.cos(0.12 * angle), jnp.sin(0.12 * angle))
    )
    y = (jnp.arange(height)[:, None, None] - (height - 1) / 2) / width
    x = (jnp.arange(width)[:, None] - (width - 1) / 2) / width
    across, along = x * wider, y * taller
    columns = jnp.where(draw[7] < 0, -1, 1) * (cos * across - sin * along + 0.035 * right) * width + (width - 1) / 2
    rows = (sin * across + cos * along + 0.035 * down) * width + (height - 1) / 2
    gain = (1 + 0.5 * (light_x * x + light_y * y)) * (1 + 0.06 * strength * draw[8:11, None, None])
    hidden = (draw[11] < strength - 1.3) & (jnp.abs(x - draw[12] / 2) < 0.14 + 0.08 * draw[13])
    hidden &= jnp.abs(y - draw[14] / 2) < 0.14 + 0.08 * draw[15]
    changed = jnp.where(hidden, 110.0, jnp.minimum(sample(faces, rows, columns) * gain, 255))
    return lax.optimization_barrier(changed).transpose(3, 1, 2, 0)


def sample(
    faces: UInt8[Array, "n h w 3"], rows: Float[Array, "i j n"], columns: Float[Array, "i j n"]
) -> Float[Array, "3 i j n"]:
    """Bilinear interpolation. Beyond the edge, the edge repeats."""
    count, height, width, _ = faces.shape
    rows, columns = jnp.clip(rows, 0, height - 1), jnp.clip(columns, 0, width - 1)
    top, left = jnp.minimum(jnp.floor(rows), height - 2), jnp.minimum(jnp.floor(columns), width - 2)
    corner = jnp.arange(count) * (height * width) + (top * width + left).astype(jnp.int32)
    # Gathering is the cost, so a pixel's three bytes travel as one integer.
    red, green, blue = (faces[..., channel].astype(jnp.int32).ravel() for channel in range(3))
    packed, corner = lax.optimization_barrier((red + (green << 8) + (blue << 16), corner))
    around = [packed[offset:].at[corner].get(mode="promise_in_bounds") for offset in (0, 1, width, width + 1)]
    around, right, down = lax.optimization_barrier((around, columns - left, rows - top))
    a, b, c, d = (((x >> 8 * jnp.arange(3)[:, None, None, None]) & 255).astype(jnp.float32) for x in around)
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return upper + (lower - upper) * down
