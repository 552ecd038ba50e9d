"""Every setting of style transfer. The command, the experiment and Python share them; this file imports no JAX."""

import math
from dataclasses import dataclass, field
from typing import Any

from facejax.errors import FacejaxError

MAX_SIZE = 4096


def _setting(default: Any, help: str, *choices: Any) -> Any:
    return field(default=default, metadata={"help": help, "choices": choices})


@dataclass(frozen=True)
class Settings:
    """Every setting of `stylize`, with its default and its explanation."""

    size: int = _setting(512, "the result's longer side in pixels; 0 keeps the content's size")
    style_scale: float = _setting(1.0, "the size of the style's strokes, relative to the default")
    blend: tuple[float, ...] = _setting((), "a weight for each style (default: equal)")
    original_colours: bool = _setting(False, "keep the content's colours")
    init: str = _setting("content", "what to start from: content, noise, or an image's path")
    seed: int = _setting(0, "for the noise")
    content_weight: float = _setting(1.0, "α")
    style_weight: float = _setting(8.0, "β")
    tv_weight: float = _setting(8.0, "the weight of total variation, which smooths")
    tv_power: int = _setting(2, "the power of its differences", 1, 2)
    content_layers: tuple[str, ...] = _setting(("relu4_2",), "where content is compared")
    style_layers: tuple[str, ...] = _setting(("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1"), "where style is")
    layer_weights: tuple[float, ...] = _setting((), "λ for each style layer (default: equal, adding up to 1)")
    normalise: bool = _setting(True, "divide each term by its target's size, so that the weights suit any images")
    network: str = _setting("vgg16", "which VGG", "vgg16", "vgg19")
    weights: str = _setting("", "its safetensors file (default: timm's, from Hugging Face)")
    pooling: str = _setting("max", "between VGG's blocks", "max", "average")
    padding: str = _setting("edge", "of the first layer; zeros leave a faint frame", "edge", "zeros")
    optimiser: str = _setting("lbfgs", "descent is plain gradient descent", "lbfgs", "adam", "descent")
    learning_rate: float = _setting(0.02, "for adam and descent: the first step's size, where white is 1")
    steps: int = _setting(60, "the most steps at each scale")
    scales: int = _setting(3, "work from coarse to fine through this many sizes, each twice the last")
    tolerance: float = _setting(0.01, "leave a scale once ten steps gain less than this share of the loss")
    target_loss: float = _setting(0.0, "above 0: at the full size, go on until the loss is this low, and no longer")

    def __post_init__(self) -> None:
        for name, setting in self.__dataclass_fields__.items():
            value = getattr(self, name)
            choices = setting.metadata["choices"]
            if isinstance(setting.default, tuple):
                object.__setattr__(self, name, value := tuple(value))
            if choices and value not in choices:
                raise FacejaxError(f"{name} is {' or '.join(map(str, choices))}, not {value!r}")
            if any(
                isinstance(x, int | float) and not 0 <= x < math.inf
                for x in (value if isinstance(value, tuple) else [value])
            ):
                raise FacejaxError(f"{name} must be finite and not negative")
        if any(isinstance(weight, str) for weight in (*self.blend, *self.layer_weights)):
            raise FacejaxError("blend and layer_weights are numbers with commas between them")
        if min(self.steps, self.scales) < 1 or not self.style_scale or not self.style_layers:
            raise FacejaxError("steps, scales and style_scale must be above 0, and there must be a style layer")
        if self.layer_weights and len(self.layer_weights) != len(self.style_layers):
            raise FacejaxError(
                f"{len(self.style_layers)} style layers need as many layer_weights, not {len(self.layer_weights)}"
            )


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "textbook": {  # The paper's formulas as they stand, from noise, by gradient descent.
        "init": "noise",
        "optimiser": "descent",
        "normalise": False,
        "content_weight": 1.0,
        "style_weight": 1e6,
        "tv_weight": 0.0,
        "padding": "zeros",
        "scales": 1,
        "steps": 1000,
        "tolerance": 0.0,
    },
}
