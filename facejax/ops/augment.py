"""Random changes of pose and light, on the device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8


def augment(key: PRNGKeyArray, face: UInt8[Array, "h w 3"], strength: float = 1.0) -> Float[Array, "h w 3"]:
    """Mirror, turn, stretch, shift and relight one face, and hide a part of it. Batch it with `vmap`."""
    if not strength:
        return face.astype(jnp.float32)
    height, width, _ = face.shape
    draw = jax.random.uniform(key, (16,), minval=-1, maxval=1)
    angle, zoom, stretch, right, down, light_x, light_y = draw[:7] * strength
    y, x = (jnp.arange(height)[:, None] - (height - 1) / 2) / width, (jnp.arange(width) - (width - 1) / 2) / width
    across, along = x * jnp.exp(0.07 * zoom + 0.04 * stretch), y * jnp.exp(0.07 * zoom - 0.04 * stretch)
    cos, sin = jnp.cos(0.12 * angle), jnp.sin(0.12 * angle)
    columns = jnp.where(draw[7] < 0, -1, 1) * (cos * across - sin * along + 0.035 * right) * width + (width - 1) / 2
    rows = (sin * across + cos * along + 0.035 * down) * width + (height - 1) / 2
    gain = (1 + 0.5 * (light_x * x + light_y * y))[..., None] * (1 + 0.06 * strength * draw[8:11])
    hidden = (draw[11] < strength - 1.3) & (jnp.abs(x - draw[12] / 2) < 0.14 + 0.08 * draw[13])
    hidden &= jnp.abs(y - draw[14] / 2) < 0.14 + 0.08 * draw[15]
    return jnp.where(hidden[..., None], 110.0, jnp.minimum(sample(face, rows, columns) * gain, 255))


def sample(
    face: UInt8[Array, "h w 3"], rows: Float[Array, "n m"], columns: Float[Array, "n m"]
) -> Float[Array, "n m 3"]:
    """Bilinear interpolation. Beyond the edge, the edge repeats."""
    height, width, _ = face.shape
    rows, columns = jnp.clip(rows, 0, height - 1), jnp.clip(columns, 0, width - 1)
    top, left = jnp.minimum(jnp.floor(rows), height - 2), jnp.minimum(jnp.floor(columns), width - 2)
    # Gathering is the cost, so do it once: a pixel's three bytes travel as one integer, with its three neighbours.
    shifts = jnp.array([0, 8, 16], jnp.int32)
    red, green, blue = (face[..., channel].astype(jnp.int32) for channel in range(3))
    packed = red + (green << 8) + (blue << 16)
    squares = jnp.stack([packed[:-1, :-1], packed[:-1, 1:], packed[1:, :-1], packed[1:, 1:]], -1).reshape(-1, 4)
    corner = jax.lax.optimization_barrier((top * (width - 1) + left).astype(jnp.int32))
    gathered = jax.lax.optimization_barrier(jnp.moveaxis(squares.at[corner].get(mode="promise_in_bounds"), -1, 0))
    a, b, c, d = ((gathered[:, None] >> shifts[:, None, None]) & 255).astype(jnp.float32)
    upper, lower = a + (b - a) * (columns - left), c + (d - c) * (columns - left)
    return jnp.moveaxis(upper + (lower - upper) * (rows - top), 0, -1)
