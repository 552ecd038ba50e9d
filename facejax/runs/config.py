"""An experiment's settings. Each is defined once, with its default, its explanation and its limits."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import optax
from ml_collections import ConfigDict

from facejax.errors import FacejaxError
from facejax.models.registry import create_network, stored_description
from facejax.training.optimisers import adamw, muon, network_and_loss, sgd

_OPTIMISERS = {"adamw": adamw, "muon": muon, "sgd": sgd}
MAX_SEED = 2**63 - 1
MAX_NUMBER = 10**9


@dataclass(frozen=True)
class Key:
    """One setting. The limits hold for a number, or for each number in a tuple."""

    default: Any
    help: str
    least: float = 0
    most: float = MAX_NUMBER
    choices: tuple[str, ...] = ()
    item_like: Any = 0  # For a tuple that is empty by default: a value of its items' type.
    added: bool = False  # Runs of format 1 lack it, and ran as its default does.

    def check(self, name: str, value: Any) -> None:
        """Refuse a value outside the limits."""
        if self.choices and value not in self.choices:
            raise FacejaxError(f"{name} is one of {', '.join(self.choices)}, not {value!r}")
        for number in value if isinstance(value, tuple | list) else [value]:
            if isinstance(number, int | float) and not self.least <= number <= self.most:
                raise FacejaxError(f"{name} runs from {self.least:,} to {self.most:,}, so it cannot be {number}")


Keys = Mapping[str, Key]  # By dotted name, such as `train.steps`.

SEED = Key(0, "for the split, the starting weights and every random draw", most=MAX_SEED)
CHECKPOINT_SECONDS = Key(60.0, "the time between checkpoints; a resumed run may change it")
ALIGNED = Key(False, "the images are face crops already")
DATA_KEYS = {
    "data": Key(
        "demo",
        "a folder or zip with a subfolder for each person, a .rec file, demo, lfw, lfw:PATH or tfds:NAME",
    ),
    "eval_data": Key("", "another set to test on; its people are not trained on"),
    "pairs": Key("", "a list of pairs to test on, or LFW's view1 or view2"),
    "detections": Key("", "a list of boxes and landmarks for data, to use in place of the detector"),
    "detector": Key("", "an SCRFD network's .onnx file, in place of YuNet", added=True),
    "aligned": ALIGNED,
    "template": Key(
        "", "the images are crops of this template, such as arcface, and the model will take such", added=True
    ),
    "zoom": Key(1.0, "above 1, the crop frames the face more tightly", least=0.5, most=2),
    "test_share": Key(0.25, "the share of the people to test on, without pairs or eval_data", most=1),
    "validation_share": Key(0.2, "the share of the other people kept for scorers and thresholds", most=1),
    "seed": replace(SEED, help="for the starting weights and every random draw of training"),
    "split_seed": Key(0, "for who is held out, and the test pairs", most=MAX_SEED, added=True),
    "checkpoint_seconds": CHECKPOINT_SECONDS,
}
ALSO_TEST = Key(
    (),
    "more sets to test on, each DATA or DATA=PAIRS; their people are not trained on",
    item_like="",
    added=True,
)
CELEBA = {"data": "celeba", "eval_data": "lfw", "pairs": "view2"}  # What every `celeba` preset starts from.


def crop_key(height: int, width: int) -> Key:
    """The setting for the size of the aligned faces."""
    return Key((height, width), "the height and width of an aligned face", least=16, most=1024)


OPTIONS = Key("", "the network's own settings, such as depth=18 or widths=(32,64),features=256", added=True)


def network_from(settings: ConfigDict) -> nn.Module:
    """The registered network that the `model` settings name, with their `options`."""
    try:
        call: Any = ast.parse(f"network({settings.options})", mode="eval").body
        options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        if call.args:
            raise ValueError
    except SyntaxError, ValueError, AttributeError:
        raise FacejaxError(f"model.options are written like depth=18,dropout=0.4, not {settings.options!r}") from None
    network = create_network(settings.network, **options)
    stored_description(network)  # Refuse now what could not be saved in the end.
    return network


def optimiser_keys(learning_rate: float, weight_decay: float, augmentation: float) -> dict[str, Key]:
    """The settings that every trained embedding has, with these defaults."""
    return {
        "train.classes": Key(1024, "a softmax covers a sample of this many people at each step; 0 means all"),
        "train.lookalikes": Key(0, "above 0, batches hold people who look alike, found anew every this many steps"),
        "train.optimiser": Key("adamw", "the optimiser", choices=tuple(_OPTIMISERS)),
        "train.learning_rate": Key(learning_rate, "its peak, from which it falls to 0"),
        "train.weight_decay": Key(weight_decay, "decoupled, as in AdamW; with sgd, it is added to the gradient"),
        "train.centre_rate": Key(
            1.0,
            "multiplies both learning_rate and weight_decay for a softmax's centres, each of which few batches move",
            added=True,
        ),
        "train.augmentation": Key(
            augmentation, "the strength of random changes of pose and light; 0 for none", most=10
        ),
    }


def optimiser_from(settings: ConfigDict, steps: int) -> optax.GradientTransformation:
    """The optimiser that the `train` settings describe."""

    def at(factor: float) -> optax.GradientTransformation:
        return _OPTIMISERS[settings.optimiser](factor * settings.learning_rate, steps, factor * settings.weight_decay)

    return at(1) if settings.centre_rate == 1 else network_and_loss(at(1), at(settings.centre_rate))


def without(keys: Keys, *names: str) -> dict[str, Key]:
    """The keys, less those with these names or in these groups."""
    return {name: key for name, key in keys.items() if name not in names and name.partition(".")[0] not in names}


def configure(keys: Keys, preset: Mapping[str, Any]) -> ConfigDict:
    """A locked config with the keys' defaults, changed by a preset's dotted names."""
    nested: dict[str, Any] = {}
    for name, key in keys.items():
        group, _, last = name.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[last] = key.default
    config = ConfigDict(nested).lock()
    config.update_from_flattened_dict(dict(preset))
    return config


def setting_text(value: Any) -> str:
    """A setting's value as it is typed."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
