"""Refusing, before any work is done, a picture that the memory will not hold."""

import jax

from facejax.errors import FacejaxError
from facejax.models.vgg import VGG, layer_names
from facejax.process import free_memory
from facejax.style.settings import Settings

_BYTES_PER_ACTIVATION = 9.2  # Measured: four for its value, and the rest for gradients and scratch space.


def check_memory(network: VGG, shape: tuple[int, int], settings: Settings) -> None:
    """Raise a `FacejaxError` that names the largest size that fits, unless this shape does."""
    names = layer_names(network.blocks)
    deepest = max(map(names.index, (*settings.content_layers, *settings.style_layers)))
    blocks = [int(name[4]) - 1 for name in names[: deepest + 1]]
    activations = sum(network.widths[block] / 4**block for block in blocks) * shape[0] * shape[1]
    # A style only goes forward, which takes about half as much.
    needed = _BYTES_PER_ACTIVATION * activations * max(1, settings.style_scale**2 / 2)
    device = jax.local_devices()[0].memory_stats() or {}
    available = device.get("bytes_limit") or free_memory()
    if needed > available:
        raise FacejaxError(
            f"{shape[1]} × {shape[0]} pixels need about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            f"is free; use a size of at most {int(0.95 * max(shape) * (max(available, 0) / needed) ** 0.5)}"
        )
