"""Fetching pixels at scattered places, which is most of the cost of a warp."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from facejax.ops.cpu.xla import materialised


def four_neighbours(
    faces: UInt8[Array, "n height width 3"], top: Int[Array, "i j n"], left: Int[Array, "i j n"]
) -> list[Float[Array, "3 i j n"]]:
    """The pixel at each (top, left), the one right of it, and the two below those.

    A pixel's three bytes travel as one integer, which takes a third as many fetches.
    """
    count, height, width, _ = faces.shape
    red, green, blue = (faces[..., channel].astype(jnp.int32).ravel() for channel in range(3))
    packed = red + (green << 8) + (blue << 16)
    places = jnp.arange(count) * (height * width) + top * width + left
    packed, places = materialised((packed, places))
    fetched = [packed[offset:].at[places].get(mode="promise_in_bounds") for offset in (0, 1, width, width + 1)]
    shifts = 8 * jnp.arange(3)[:, None, None, None]
    return [((pixels >> shifts) & 255).astype(jnp.float32) for pixels in materialised(fetched)]
