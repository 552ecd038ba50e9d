"""3 × 3 convolution with fixed kernels by Winograd's F(4 × 4, 3 × 3) (Lavin and Gray 2016), for a CPU.

It takes a quarter of the multiplications. Every transform is itself a matrix product, and an image is worked through
in bands, so that the intermediate arrays stay in the cache.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

# Toom-Cook interpolation at these points and infinity. They round less than the usual 0, ±1, ±2.
_POINTS = np.array([0, 1, -1, 0.5, -2])
LEAST_CHANNELS = 128  # With fewer, moving the transforms through memory costs more than they save.
_BAND = 1 << 20  # Numbers in a band's largest array.


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OUTPUT, _KERNEL, _INPUT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (_evaluation(4).T, _evaluation(3), np.linalg.inv(_evaluation(6)).T)
)


class Transformed(NamedTuple):
    """A kernel, ready for `winograd_conv`."""

    forward: Float[Array, "36 inputs outputs"]
    backward: Float[Array, "36 outputs inputs"]  # The gradient is a convolution too, with the kernel turned round.


def transform(kernel: Float[Array, "3 3 inputs outputs"]) -> Transformed:
    """Evaluate the kernel at the interpolation points."""
    turned = kernel[::-1, ::-1].swapaxes(2, 3)
    return Transformed(*(jnp.matmul(_KERNEL, k.reshape(9, -1)).reshape(36, *k.shape[2:]) for k in (kernel, turned)))


@jax.custom_vjp
def winograd_conv(x: Float[Array, "height width inputs"], kernel: Transformed) -> Float[Array, "height width outputs"]:
    """Zero-padded to the same size, and differentiable in `x` alone."""
    return _convolve(x, kernel.forward)


winograd_conv.defvjp(
    lambda x, kernel: (_convolve(x, kernel.forward), kernel.backward), lambda turned, g: (_convolve(g, turned), None)
)


def _convolve(x: Array, kernel: Array) -> Array:
    height, width, inputs = x.shape
    outputs = kernel.shape[2]
    down = -(-height // 4)
    across = -(-width // 4)
    # A band must also hold enough tiles to pay for reading the kernel.
    tiles = max(_BAND // (36 * max(inputs, outputs)), inputs)
    bands = -(-down * across // tiles)
    rows = -(-down // bands)
    bands = -(-down // rows)
    padded = jnp.pad(x, ((1, 4 * rows * bands - height + 1), (1, 4 * across - width + 1), (0, 0)))

    def band(number: Array) -> Array:
        strip = lax.dynamic_slice_in_dim(padded, 4 * rows * number, 4 * rows + 2)
        windows = [
            lax.slice(strip, (i, j, 0), (i + 4 * rows - 3, j + 4 * across - 3, inputs), (4, 4, 1))
            for i in range(6)
            for j in range(6)
        ]
        spectra = (_INPUT @ jnp.stack(windows).reshape(36, -1)).reshape(36, -1, inputs)
        y = jnp.matmul(_OUTPUT, (spectra @ kernel).reshape(36, -1))
        return y.reshape(4, 4, rows, across, outputs).transpose(2, 0, 3, 1, 4)

    return lax.map(band, jnp.arange(bands)).reshape(-1, 4 * across, outputs)[:height, :width]
