"""VGG-16 and VGG-19 (Simonyan and Zisserman 2015)."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.ops.conv import conv_image, pool_image, prepare_kernel

BLOCKS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
_WIDTHS = (64, 128, 256, 512, 512)
_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)


def layer_names(blocks: Sequence[int]) -> list[str]:
    """`relu1_1` and so on, for blocks of these many layers."""
    return [f"relu{block}_{layer}" for block, count in enumerate(blocks, 1) for layer in range(1, count + 1)]


class VGG(nn.Module):
    """The activations of one RGB image with values from 0 to 1. It runs no deeper than `layers` need."""

    blocks: tuple[int, ...] = BLOCKS["vgg16"]
    pooling: str = "max"  # Or "average".
    padding: str = "zeros"  # Or "edge" in the first layer, so that the border does not look like a frame.
    widths: tuple[int, ...] = _WIDTHS
    mean: tuple[float, ...] = _MEAN
    deviation: tuple[float, ...] = _DEVIATION

    @nn.compact
    def __call__(
        self, image: Float[Array, "height width 3"], layers: Sequence[str]
    ) -> dict[str, Float[Array, "h w c"]]:
        x = (image - jnp.array(self.mean)) / jnp.array(self.deviation)
        found = {}
        linear = x
        for name in layer_names(self.blocks):
            if name.endswith("_1") and name != "relu1_1":
                # Max pooling commutes with the ReLU. Done first, it leaves a quarter as much to keep for the gradient.
                x = nn.relu(pool_image(linear)) if self.pooling == "max" else pool_image(x, average=True)
            padding = self.padding if name == "relu1_1" else "zeros"
            linear = _Conv(self.widths[int(name[4]) - 1], padding, name=name.replace("relu", "conv"))(x)
            x = nn.relu(linear)
            if name in layers:
                found[name] = x
            if len(found) == len(set(layers)):
                break
        return found


class _Conv(nn.Module):
    features: int
    padding: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.he_normal(), (3, 3, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if self.padding == "edge":
            x = jnp.pad(x, ((1, 1), (1, 1), (0, 0)), "edge")
            layouts = ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(x[None], kernel, (1, 1), "VALID", dimension_numbers=layouts)[0] + bias
        return conv_image(x, kernel, self.get_variable("frozen", "kernel")) + bias


def widths_of(params: dict[str, Any]) -> tuple[int, ...]:
    """The channels of each block that these parameters have."""
    return tuple(len(params[name]["bias"]) for name in sorted(params) if name.endswith("_1"))


def frozen(params: dict[str, Any]) -> dict[str, Any]:
    """Variables for a `VGG` whose weights will not train, which lets its convolutions be prepared once."""
    prepared = {name: {"kernel": prepare_kernel(layer["kernel"])} for name, layer in params.items()}
    return {"params": jax.device_put(params), "frozen": prepared}


class VGGFeatures(nn.Module):
    """fc6 or fc7 of 224 × 224 faces, before their ReLU."""

    layer: str = "fc6"
    widths: tuple[int, ...] = _WIDTHS
    features: int = 4096
    mean: tuple[float, ...] = _MEAN
    deviation: tuple[float, ...] = _DEVIATION

    @nn.compact
    def __call__(self, faces: Float[Array, "batch 224 224 3"]) -> Float[Array, "batch features"]:
        batched = nn.vmap(VGG, {"params": None}, {"params": False}, in_axes=(0, None))
        x = batched(widths=self.widths, mean=self.mean, deviation=self.deviation, name="convolutions")(
            faces / 255, ("relu5_3",)
        )["relu5_3"]
        x = nn.Dense(self.features, name="fc6")(nn.max_pool(x, (2, 2), (2, 2)).reshape(len(faces), -1))
        return x if self.layer == "fc6" else nn.Dense(self.features, name="fc7")(nn.relu(x))
