"""J(G) = α·J_content + β·J_style + total variation, at one size."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.errors import FacejaxError
from facejax.interop.timm import read_timm, timm_file
from facejax.losses.style import content_loss, gram_matrix, layer_style_loss, total_variation
from facejax.models.vgg import BLOCKS, VGG, frozen, layer_names, widths_of
from facejax.ops.compiling import jit_inference
from facejax.style.settings import Settings

Picture = Float[Array, "height width 3"]  # From 0 to 1.


class Targets(NamedTuple):
    """Each layer's target with its whole weight. Being arrays, new weights or images compile nothing."""

    content: dict[str, tuple[Array, Array]]
    style: dict[str, tuple[Array, Array]]
    tv_weight: Array


def load_network(settings: Settings) -> tuple[VGG, dict[str, Any]]:
    """The VGG that the settings name, up to the last layer that they use, and its variables."""
    names = layer_names(BLOCKS[settings.network])
    wanted = {*settings.content_layers, *settings.style_layers}
    if unknown := wanted - set(names):
        raise FacejaxError(f"{settings.network} has no layer {min(unknown)}; its layers are {', '.join(names)}")
    needed = [name.replace("relu", "conv") for name in names[: 1 + max(map(names.index, wanted))]]
    params = read_timm(timm_file(settings.network, settings.weights), settings.network, needed)
    return VGG(BLOCKS[settings.network], settings.pooling, settings.padding, widths_of(params)), frozen(params)


def make_targets(
    network: VGG, variables: Any, content: Picture, styles: list[Picture], blend: list[float], settings: Settings
) -> Targets:
    """The content's activations, and the styles' Gram matrices blended by these weights."""
    activations = (
        _describe(network, variables, content, settings.content_layers, False) if settings.content_layers else {}
    )
    grams = [_describe(network, variables, style, settings.style_layers, True) for style in styles]
    weights = settings.layer_weights or [1 / len(settings.style_layers)] * len(settings.style_layers)
    content_terms = {}
    style_terms = {}
    for layer, target in activations.items():
        size = content_loss(target, 0 * target) + 1e-12 if settings.normalise else jnp.float32(1)
        content_terms[layer] = target, settings.content_weight / size
    for layer, weight in zip(settings.style_layers, weights, strict=True):
        target = jnp.asarray(sum(share * gram[layer] for share, gram in zip(blend, grams, strict=True)))
        size = (
            layer_style_loss(jnp.zeros((1, 1, len(target))), target) + 1e-12 if settings.normalise else jnp.float32(1)
        )
        style_terms[layer] = target, settings.style_weight * weight / size
    return Targets(
        content_terms, style_terms, jnp.float32(settings.tv_weight / (content.size if settings.normalise else 1))
    )


@jit_inference(static_argnums=(0, 3, 4))
def _describe(network: VGG, variables: Any, image: Picture, layers: tuple[str, ...], as_grams: bool) -> Any:
    activations = network.apply(variables, image, layers)
    return jax.tree.map(gram_matrix, activations) if as_grams else activations


def objective(
    network: VGG, tv_power: int, variables: Any, targets: Targets, image: Picture
) -> tuple[Array, dict[str, Array]]:
    """The loss, and its three weighted terms."""
    found: Any = network.apply(variables, image, (*targets.content, *targets.style))
    terms = {
        "content": jnp.asarray(
            sum(w * content_loss(found[layer], target) for layer, (target, w) in targets.content.items()), float
        ),
        "style": jnp.asarray(
            sum(w * layer_style_loss(found[layer], target) for layer, (target, w) in targets.style.items())
        ),
        "total_variation": targets.tv_weight * total_variation(image, tv_power),
    }
    return terms["content"] + terms["style"] + terms["total_variation"], terms
